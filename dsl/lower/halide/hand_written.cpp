// Halide lowers a hand-written pipeline whole, with its own host code. Of that, the checks become
// guards, the allocations become workspace, and the calls into Halide's runtime are dropped.
#include <algorithm>

#include "dsl/lower/halide/hand_written.h"
#include "dsl/lower/halide/primitives.h"
#include "dsl/lower/halide/seam.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

// Heddle's own checks of the arguments cover these.
bool is_redundant(const Expr& message) {
  if (message.as<Variable>() != nullptr) return true;  // the result of a call into Halide's runtime
  const Expr bare = substitute_in_all_lets(message);
  const auto* error = bare.as<Call>();
  if (error == nullptr) return false;
  for (const char* name :
       {"bad_type", "bad_dimensions", "is_null", "too_large", "device", "unaligned"}) {
    if (error->name.find(name) != std::string::npos) return true;
  }
  return false;
}

// Halide gives the dimension of a bound loop in its name.
LoopTag tag_of_halide_loop(const For* loop) {
  for (int i = 0; i < 3; ++i) {
    for (const auto& [suffix, first] : {std::pair{gpu_block_name(i), Binding::block_x},
                                        std::pair{gpu_thread_name(i), Binding::thread_x}}) {
      const auto binding = static_cast<Binding>(static_cast<int>(first) + i);
      if (ends_with(loop->name, suffix)) return {nullptr, -1, binding, binding_name(binding)};
    }
  }
  return {nullptr, -1, Binding::serial, "i"};
}

class HostCode {
 public:
  HostCode(Variant& variant, const Stage& root) : variant_(variant), root_(root) {
    const Node& node = *root.definition;
    buffers_[node.as<HandWritten>()->pipeline.name()] = &variant.storage(root.tensor);
    for (size_t i = 0; i < node.reads.size(); ++i) {
      buffers_[node.as<HandWritten>()->images[i]] = &variant.storage(node.reads[i]);
    }
    for (const auto& [name, storage] : buffers_) {
      const Expr span = variant.is_dense(*storage) ? product(storage->shape) : storage->reach();
      variant.require(
          {span <= INT32_MAX, cat(storage->name, " spans fewer than 2^31 elements, as the ",
                                  "hand-written pipeline ", root.name, " has 32-bit offsets")});
    }
  }

  // Halide's statement on Heddle's buffers, without its checks.
  Stmt lowered(const Halide::Func& output, const Halide::Target& target) {
    Stmt s =
        rewrite(lower_with_halide(output, target), [&](const Expr& e) { return buffer_field(e); });
    s = rewrite_statements(s, [](const Stmt& statement) {
      const auto* check = statement.as<AssertStmt>();
      return check != nullptr && is_redundant(check->message) ? Evaluate::make(0) : Stmt();
    });
    s = substitute_host_lets(simplify(bound_shared_sizes(s, variant_.host())), variant_.host());
    s = restore_accesses(convert_halide_atomics(s, root_.name), "");
    for (const auto& [name, storage] : buffers_) s = renamed(s, name, storage->buffer());
    return without_checks(s, const_true());
  }

  void find_kernels(const Stmt& s, const Expr& condition, std::vector<Kernel>& kernels) {
    if (const auto* let = s.as<LetStmt>()) {
      lets_.push_back(let);
      find_kernels(let->body, condition, kernels);
      lets_.pop_back();
    } else if (const auto* block = s.as<Block>()) {
      for (const Stmt& part : {block->first, block->rest}) find_kernels(part, condition, kernels);
    } else if (const auto* stage = s.as<ProducerConsumer>()) {
      find_kernels(stage->body, condition, kernels);
    } else if (const auto* branch = s.as<IfThenElse>()) {
      find_kernels(branch->then_case, condition && branch->condition, kernels);
      find_kernels(branch->else_case, condition && !branch->condition, kernels);
    } else if (const auto* allocation = s.as<Allocate>()) {
      const std::string buffer = cat(hint_of(allocation->name), "#", root_.name, allocations_++);
      std::vector<Expr> factors{allocation->type.bytes()};
      for (const Expr& extent : allocation->extents)
        factors.push_back(max(on_host(extent, "a size"), 0));
      variant_.allocate(buffer, product(factors));
      find_kernels(renamed(allocation->body, allocation->name, buffer), condition, kernels);
    } else if (const auto* loop = s.as<For>(); loop != nullptr && is_gpu(loop->for_type)) {
      kernels.push_back(kernel_of(loop, condition, kernels.size()));
    } else if (s.as<For>() != nullptr || s.as<Store>() != nullptr) {
      const std::string name = s.as<For>() != nullptr ? s.as<For>()->name : s.as<Store>()->name;
      refuse(
          root_.name, ": ", hint_of(name.substr(0, name.find('.'))),
          " would be computed on the host, which cannot reach the GPU's memory; schedule each of "
          "its definitions with gpu_blocks or gpu_single_thread, and no loop outside those");
    }
  }

 private:
  Expr on_host(const Expr& e, const char* what) const {
    if (variant_.host().can_evaluate(e)) return e;
    refuse(root_.name, ": ", what, " on the host depends on data or on floats; ",
           "gate on data inside the kernel, with RDom::where or select");
  }

  Expr buffer_field(const Expr& e) const {
    const auto* call = e.as<Call>();
    if (call == nullptr || !starts_with(call->name, "_halide_buffer_get_") ||
        call->args.size() != 2)
      return {};
    const auto* handle = call->args[0].as<Variable>();
    const auto found = handle != nullptr
                           ? buffers_.find(handle->name.substr(0, handle->name.rfind('.')))
                           : buffers_.end();
    if (found == buffers_.end()) return {};
    const Storage& storage = *found->second;
    const int axis =
        static_cast<int>(storage.shape.size() - 1 - constant_value(call->args[1]).value());
    if (call->name == Call::buffer_get_min) return 0;
    if (call->name == Call::buffer_get_extent) return storage.shape[axis];
    if (call->name == Call::buffer_get_max) return storage.shape[axis] - 1;
    if (!variant_.is_dense(storage)) return cast(i32, storage.stride(axis));
    Expr stride = 1;
    for (auto inner = storage.layout.rbegin(); *inner != axis; ++inner)
      stride *= storage.shape[*inner];
    return stride;
  }

  static Stmt renamed(const Stmt& s, const std::string& from, const std::string& to) {
    const Stmt loads = rewrite(s, [&](const Expr& e) {
      const auto* load = e.as<Load>();
      return load != nullptr && load->name == from
                 ? make_load(load->type, to, load->index, load->predicate)
                 : Expr();
    });
    return rewrite_statements(loads, [&](const Stmt& statement) {
      const auto* store = statement.as<Store>();
      if (store == nullptr || store->name != from) return Stmt();
      return make_store(to, store->value, store->index, store->predicate);
    });
  }

  void require(const AssertStmt* check, const Expr& is_reached) {
    const Expr message = substitute_in_all_lets(check->message);
    const Call* error = message.as<Call>();
    if (error == nullptr)
      refuse(root_.name, ": Heddle cannot turn one of its assertions into a guard");
    Requirement guard{!is_reached || on_host(check->condition, "a check"), ""};
    const std::string facts = join(error->args, ", ", [&](const Expr& arg) {
      if (const auto* text = arg.as<StringImm>()) return hint_of(text->value);
      if (!variant_.host().can_evaluate(arg)) return std::string("...");
      guard.details.push_back(arg);
      return std::string("{}");
    });
    guard.message = cat("Halide finds no ",
                        replace_all(replace_all(error->name, "halide_error_", ""), "_", " "),
                        " in ", root_.name, " (", facts, ")");
    variant_.require(guard);
  }

  Stmt without_checks(const Stmt& s, const Expr& is_reached) {
    if (const auto* check = s.as<AssertStmt>()) {
      require(check, is_reached);
      return Evaluate::make(0);
    }
    const auto inside = [&](const Stmt& body) { return without_checks(body, is_reached); };
    if (const auto* let = s.as<LetStmt>())
      return LetStmt::make(let->name, let->value, inside(let->body));
    if (const auto* block = s.as<Block>())
      return sequence({inside(block->first), inside(block->rest)});
    if (const auto* stage = s.as<ProducerConsumer>()) return inside(stage->body);
    if (const auto* a = s.as<Allocate>()) {
      return Allocate::make(a->name, a->type, a->memory_type, a->extents, a->condition,
                            inside(a->body), a->new_expr, a->free_function, a->padding);
    }
    const auto* branch = s.as<IfThenElse>();
    if (branch == nullptr || !variant_.host().can_evaluate(branch->condition)) return s;
    const Stmt then_case = without_checks(branch->then_case, is_reached && branch->condition);
    return IfThenElse::make(branch->condition, then_case,
                            without_checks(branch->else_case, is_reached && !branch->condition));
  }

  Kernel kernel_of(const For* loop, const Expr& condition, size_t number) const {
    Kernel kernel(variant_, root_);
    kernel.is_hand_written = true;
    if (number > 0) kernel.name += cat("_", number + 1);
    kernel.blocks = folded(select(on_host(condition, "a branch"), wide(1), wide(0)));
    kernel.body =
        common_subexpression_elimination(expand_intrinsics(in_primitives(sync_lanes(loop))));
    for (auto let = lets_.rbegin(); let != lets_.rend(); ++let) {
      if (uses(kernel.body, (*let)->name))
        kernel.body = LetStmt::make((*let)->name, (*let)->value, kernel.body);
    }
    for_each<For>(kernel.body,
                  [&](const For* each) { kernel.loops[each->name] = tag_of_halide_loop(each); });
    return kernel;
  }

  Variant& variant_;
  const Stage& root_;
  std::map<std::string, const Storage*> buffers_;
  std::vector<const LetStmt*> lets_;
  int allocations_ = 0;
};

bool is_thread_loop(const Dim& dim) {
  return dim.for_type == ForType::GPUThread;
}

// Halide gives such a stage an array in each thread and no barrier, which is a wrong result.
void check_no_stage_between_threads(const Stage& root) {
  const auto functions =
      build_environment({root.definition->as<HandWritten>()->pipeline.function()});
  for (const auto& [name, function] : functions) {
    if (!function.has_pure_definition()) continue;
    Halide::LoopLevel level;
    level.set(function.schedule().compute_level());
    if (level.lock().is_inlined() || level.is_root() || functions.count(level.func()) == 0)
      continue;
    const Function& parent = functions.at(level.func());
    bool is_inside_threads = false;
    for (int stage = 0; stage <= static_cast<int>(parent.updates().size()); ++stage) {
      const std::vector<Dim>& around =
          (stage == 0 ? parent.definition() : parent.update(stage - 1)).schedule().dims();
      const auto at = std::find_if(around.begin(), around.end(), [&](const Dim& dim) {
        return level.match(cat(parent.name(), ".s", stage, ".", dim.var));
      });
      is_inside_threads = is_inside_threads || std::any_of(at, around.end(), is_thread_loop);
    }
    std::vector<Dim> own = function.definition().schedule().dims();
    for (const Definition& update : function.updates()) {
      own.insert(own.end(), update.schedule().dims().begin(), update.schedule().dims().end());
    }
    if (is_inside_threads && std::any_of(own.begin(), own.end(), is_thread_loop)) {
      refuse(root.name, ": ", hint_of(name),
             " has gpu_threads and is computed inside a gpu_threads loop of ",
             hint_of(parent.name()), ", which Halide lowers without a barrier; compute it at a ",
             "block loop, use gpu_lanes, or write it with Heddle's directives");
    }
  }
}

}  // namespace

std::vector<Kernel> lower_hand_written(Variant& variant, const Stage& root) {
  static const Halide::Target target(
      "x86-64-linux-cuda-cuda_capability_80-no_bounds_query-strict_float");
  check_no_stage_between_threads(root);
  HostCode host(variant, root);
  std::vector<Kernel> kernels;
  host.find_kernels(
      host.lowered(prepared_copy(root.definition->as<HandWritten>()->pipeline, false), target),
      const_true(), kernels);
  return kernels;
}

Stmt lower_hand_written_for_cpu(Variant& variant, const Stage& root, const Halide::Target& target) {
  return HostCode(variant, root)
      .lowered(prepared_copy(root.definition->as<HandWritten>()->pipeline, true),
               target.without_feature(Halide::Target::NoAsserts));
}

}  // namespace heddle::lower
