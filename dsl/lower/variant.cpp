#include "dsl/lower/variant.h"

#include <algorithm>

#include "dsl/ir/folds.h"

namespace heddle::lower {
namespace {

constexpr const char* kWorkspace = "workspace.start";
constexpr const char* kAfterCleared = "workspace.after_cleared";

Expr in_sectors(const Expr& bytes) {
  constexpr int kSector = 32;
  return ceil_div(bytes, kSector) * kSector;
}

}  // namespace

bool aligns_rows(const StageGraph& graph, const Stage& root) {
  const auto aligns = [](const Relation& split) { return split.tail == Tail::align; };
  return std::any_of(graph.stages.begin(), graph.stages.end(), [&](const Stage& stage) {
    return std::any_of(stage.relations.begin(), stage.relations.end(), aligns) &&
           &graph.root_of(stage) == &root;
  });
}

Variant::Variant(const Signature& signature, const Specialization& specialization, VariantKind kind)
    : signature_(signature),
      graph_(specialization.graph),
      kind_(std::move(kind)),
      host_(signature.host),
      storage_(signature.storage),
      condition_(specialization.condition) {
  require({specialization.condition, host_text(specialization.condition)});
  for (const Stage& stage : graph_.stages) {
    for (const Requirement& limit : stage.limits) require(limit);
  }
  plan_steps();
  host_.define(kAfterCleared, variable(kWorkspace, i64));
  if (!gated_.empty()) allocate_cleared(kFaultFlag, 4);
  std::vector<const Storage*> in_order;
  for (const Argument& argument : signature.arguments) {
    if (argument.scalar) continue;
    in_order.push_back(&storage(argument.input ? *argument.input : *argument.output));
  }
  // Backwards, so that a placement has its storage before its background asks for it.
  for (auto stage = graph_.stages.rbegin(); stage != graph_.stages.rend(); ++stage) {
    if (stage->level != Level::root) continue;
    for (const auto& [tensor, name] : stage->results) {
      const Storage own{
          name + ".tmp", stored_type(tensor.type()), tensor.shape(), tensor.layout(), false, true};
      const auto [stored, is_new] = storage_.emplace(id_of(tensor), own);
      if (const auto background = start_of(tensor).background)
        storage_[id_of(*background)] = stored->second;
      if (!is_new) continue;
      const Node& node = *stage->definition;
      const bool has_memory = !kind_.is_for_gpu || !(node.is_streamed() || node.is<BinSums>());
      allocate(own.buffer(), product({product(own.shape), has_memory ? own.type.bytes() : 0}));
      in_order.push_back(&stored->second);
    }
  }
  for (const Storage* stored : in_order) {
    if (kind_.offsets == Offsets::narrow) {
      const Expr span = is_dense(*stored) ? product(stored->shape) : stored->reach();
      require({span <= wide(Expr(kNarrowLimit)), stored->name + " spans at most 2^30 elements"});
    }
    if (stored->is_argument && is_dense(*stored)) {
      require({stored->is_dense(), stored->name + " is dense"});
    } else if (stored->is_argument && kind_.has_dense_rows && !stored->layout.empty()) {
      const int innermost = stored->layout.back();
      require({stored->stride(innermost) == 1 || stored->shape[innermost] <= 1,
               stored->name + " has dense rows"});
    }
  }
}

const Storage* Variant::storage_in(const std::string& buffer) const {
  for (const auto& [id, storage] : storage_) {
    if (storage.buffer() == buffer) return &storage;
  }
  return nullptr;
}

bool Variant::is_in_place(const Tensor& tensor) const {
  const auto overwrites = [&](const Argument& argument) {
    return argument.input && argument.output == tensor;
  };
  return std::any_of(signature_.arguments.begin(), signature_.arguments.end(), overwrites);
}

void Variant::plan_steps() {
  std::set<const Stage*> in_place;
  std::set<const Stage*> checking;
  std::set<const Stage*> idle;
  for (const Stage& stage : graph_.stages) {
    has_folds_ = has_folds_ || calls(stage.definition->body, Intrinsic::fold);
    for (const Result& result : stage.results) {
      if (!is_in_place(result.tensor)) continue;
      in_place.insert(&stage);
      if (const auto background = start_of(result.tensor).background)
        idle.insert(graph_.find(*background));
    }
    if (stage.level == Level::inlined) continue;
    for (const Stage* part : with_inlined(graph_, stage)) {
      if (calls(part->definition->body, Intrinsic::check)) checking.insert(&graph_.root_of(stage));
    }
  }
  bool may_have_failed = false;
  for (const Stage& stage : graph_.stages) {
    if (!stage.has_kernel() || idle.count(&stage) > 0) continue;
    const Node& node = *stage.definition;
    may_have_failed = may_have_failed || checking.count(&stage) > 0;
    // Atomic adds skip the bad entries instead.
    if (may_have_failed && in_place.count(&stage) > 0 && node.is<Placement>() &&
        !node.adds_atomically()) {
      gated_.insert(&stage);
      if (checking.count(&stage) > 0) steps_.push_back({&stage, true});
    }
    steps_.push_back({&stage, false});
  }
}

Expr Variant::fault_flag() const {
  return gated_.empty() ? wide(0) : variable(kWorkspace, i64);
}

Expr Variant::may_commit(const Step& step) const {
  // Never true, but no compiler can know that and drop the checks.
  if (step.is_rehearsal) return fault_flag() == 0;
  // The lowering may have given a copy of the stage other loops.
  if (gated_.count(graph_.find(step.root->tensor)) == 0) return const_true();
  return load_call(u32, kFaultFlag, 0, const_true()) == 0;
}

void Variant::require(const Requirement& guard) {
  if (constant_value(guard.condition)) {
    try {
      check_now(guard);
    } catch (const Error& error) {
      throw NeverTaken(error.what());
    }
    return;
  }
  const auto is_same = [&](const Requirement& old) {
    return equal(old.condition, guard.condition);
  };
  if (std::none_of(guards_.begin(), guards_.end(), is_same)) guards_.push_back(guard);
}

// Offsets, keys and the like come in any number, and often in n and n + 1 at once. Guards on those
// numbers would keep nearly every call from the variant that has the fast folds over rows.
void Variant::start(const Stage& root) {
  is_minor_stage_ = root.tensor.rank() < 2 && has_folds_;
  has_odd_rows_ = aligns_rows(graph_, root);
}

bool Variant::may_assume(const Expr& condition, Assumption assumption) const {
  if (!host_.can_evaluate(condition)) return false;
  if (const auto holds = signature_.size_facts.decide(condition)) return *holds;
  const Expr simple = simplify(condition);
  if (is_const(simple)) return is_const_one(simple);
  if (is_minor_stage_ && assumption != Assumption::alignment) return false;
  return allows(assumption) && (!has_odd_rows_ || assumption != Assumption::multiple);
}

bool Variant::allows(Assumption assumption) const {
  return std::count(kind_.allowed.begin(), kind_.allowed.end(), assumption) > 0;
}

bool Variant::may_assume_small(const Magnitude& size) const {
  return allows(Assumption::small) || (allows(Assumption::headroom) && size.is_one_size());
}

void Variant::require_at_most(const Magnitude& size, double limit) {
  std::vector<Magnitude>& known = bounded_[limit];
  const auto is_greater = [&](const Magnitude& other) { return other.covers(size); };
  const auto is_less = [&](const Magnitude& other) { return size.covers(other); };
  if (std::any_of(known.begin(), known.end(), is_greater)) return;
  known.erase(std::remove_if(known.begin(), known.end(), is_less), known.end());
  known.push_back(size);
}

std::vector<Requirement> Variant::guards() const {
  std::vector<Requirement> all = guards_;
  for (const auto& [limit, sizes] : bounded_) {
    for (const Magnitude& size : sizes) {
      all.push_back({size.value() <= Expr(static_cast<int64_t>(limit)),
                     cat("coordinates of up to ", host_text(size.value()), " do not overflow")});
    }
  }
  return all;
}

bool Variant::assume(const Expr& condition, Assumption assumption) {
  if (!may_assume(condition, assumption)) return false;
  if (!signature_.size_facts.decide(condition) && !is_const(simplify(condition))) {
    require({condition, host_text(condition)});
    assumed_[assumption].insert(condition);
  }
  return true;
}

std::vector<Expr> Variant::assumed(Assumption assumption) const {
  const auto found = assumed_.find(assumption);
  if (found == assumed_.end()) return {};
  return {found->second.begin(), found->second.end()};
}

bool Variant::is_scalar_argument(const Variable* var) const {
  const auto* source = var != nullptr ? std::get_if<rt::Op>(host_.find(var->name)) : nullptr;
  return source != nullptr && source->code == rt::Opcode::scalar;
}

bool Variant::guards_a_scalar() const {
  const std::vector<Requirement> all = guards();
  return std::any_of(all.begin(), all.end(), [&](const Requirement& guard) {
    return contains<Variable>(guard.condition,
                              [&](const Variable* var) { return is_scalar_argument(var); });
  });
}

bool Variant::is_dense(const Storage& storage) const {
  return !storage.is_argument || (storage.is_written ? kind_.dense_outputs : kind_.dense_inputs);
}

bool Variant::is_in_workspace(const std::string& buffer) const {
  const HostValues::Definition* definition = host_.find(buffer);
  return definition != nullptr && std::holds_alternative<Expr>(*definition);
}

Expr Variant::cleared_bytes() const {
  return folded(
      select(kernel_clears_flag_ && cleared_bytes_ == in_sectors(4), wide(0), cleared_bytes_));
}

Expr Variant::settled(const Expr& is_small) {
  const std::vector<Expr> known = conjuncts(condition_), wanted = conjuncts(is_small);
  const auto is_known = [&](const Expr& part) {
    return std::any_of(known.begin(), known.end(),
                       [&](const Expr& each) { return equal(each, part); });
  };
  if (std::all_of(wanted.begin(), wanted.end(), is_known)) return const_true();
  return assume(!is_small, Assumption::large_call) ? const_false() : is_small;
}

Expr Variant::in_parameters(const Expr& value) const {
  return replace(value, [&](const Expr& e) {
    const auto* var = e.as<Variable>();
    if (var == nullptr || signature_.host.find(var->name) != nullptr) return Expr();
    const Expr* named = std::get_if<Expr>(host_.find(var->name));
    return named != nullptr ? in_parameters(*named) : Expr();
  });
}

Expr Variant::allocate(const std::string& buffer, const Expr& bytes) {
  host_.define(buffer, variable(kAfterCleared, i64) + other_bytes_);
  other_bytes_ = folded(other_bytes_ + in_sectors(bytes));
  return variable(buffer, i64);
}

Expr Variant::allocate_cleared(const std::string& buffer, const Expr& bytes) {
  host_.define(buffer, variable(kWorkspace, i64) + cleared_bytes_);
  cleared_bytes_ = folded(cleared_bytes_ + in_sectors(bytes));
  host_.define(kAfterCleared, variable(kWorkspace, i64) + cleared_bytes_);
  return variable(buffer, i64);
}

}  // namespace heddle::lower
