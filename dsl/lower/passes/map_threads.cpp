// Every thread runs the whole nest, taking its own iteration of each bound loop. What lies outside
// a thread loop is therefore done by all of that loop's threads alike, which is right for
// registers; to other memory one of them stores.
//
// A stage whose elements several threads compute lives in shared memory, in a slice for each
// combination of the thread loops around it, and a barrier follows it. Where the threads that share
// a slice lie in one warp, only they meet at that barrier.
#include <algorithm>

#include "dsl/ir/intrinsics.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

constexpr int kMostRegisterBytes = 16 * 1024;

// A size that Halide inferred says nothing to a reader unless it is a number.
std::string count_text(const Expr& size) {
  return constant_value(size) ? host_text(size) : "a varying number of";
}

class MapThreads : public IRMutator {
 public:
  explicit MapThreads(Kernel& kernel) : k_(kernel) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* op) override {
    const Binding binding = k_.loops.at(op->name).binding;
    if (binding == Binding::cluster_block) {
      const ScopedValue<bool> inside(is_in_cluster_loop_, true);
      Stmt body = mutate(op->body);
      if (constant_value(op->extent) != k_.cluster_blocks)
        body = IfThenElse::make(k_.rank_in_cluster() < op->extent, body);
      return LetStmt::make(op->name, k_.rank_in_cluster(), body);
    }
    if (!is_block(binding) && !is_thread(binding)) {
      const ScopedValue<bool> repeats(is_in_loop_, true);
      return IRMutator::visit(op);
    }
    if (is_thread(binding)) around_.push_back(binding);
    Stmt body = mutate(op->body);
    if (is_thread(binding)) around_.pop_back();
    const Expr index = BlockShape::index(binding);
    const Expr size = is_block(binding) ? k_.grid[static_cast<int>(binding)]
                                        : Expr(static_cast<int>(k_.block.group(binding).size));
    if (!equal(op->extent, size)) body = IfThenElse::make(index < op->extent, body);
    return LetStmt::make(op->name, index, body);
  }

  static bool is_written_by_several(const Allocate* op) {
    return contains<For>(op->body, [&](const For* loop) {
      return loop->for_type == ForType::GPUThread &&
             contains<Store>(loop->body,
                             [&](const Store* store) { return store->name == op->name; });
    });
  }

  Stmt visit(const Allocate* op) override {
    const auto owner = k_.stages.find(op->name);
    LocalArray array{op->name, op->type, op->extents[0],
                     owner == k_.stages.end() ? nullptr : owner->second};
    const bool is_joint = is_written_by_several(op);
    if (array.stage != nullptr && array.stage->is_broadcast) return broadcast(array, op->body);
    if (op->memory_type == MemoryType::GPUShared ||
        (is_joint && op->memory_type != MemoryType::Register)) {
      return in_shared_memory(array, op->body);
    }
    array.is_distributed = is_joint;
    const auto bytes = constant_value(array.size * op->type.bytes());
    if (!is_joint && bytes.value_or(INT64_MAX) > kMostRegisterBytes) {
      k_.refuse(array.stage,
                cat("each thread would hold ", count_text(array.size), " elements of ",
                    hint_of(op->name), "; the limit is a constant ", kMostRegisterBytes, " bytes"),
                "compute it at a loop further in, or bind its loops to threads");
    }
    if (Kernel::find(k_.registers, op->name) == nullptr) k_.registers.push_back(array);
    return mutate(op->body);
  }

  Stmt broadcast(const LocalArray& array, const Stmt& body) {
    if (constant_value(array.size) != 1) {
      k_.refuse(
          array.stage,
          cat("it is broadcast, but ", count_text(array.size), " elements of it are read at once"),
          "compute it at a loop that reads one");
    }
    const int64_t span = k_.block.span_of(around_);
    const bool is_in_warp = span <= kWarpSize && is_power_of_two(span);
    const Stmt alone = rewrite_statements(body, [&](const Stmt& statement) {
      const auto* stage = statement.as<ProducerConsumer>();
      if (stage == nullptr || !stage->is_producer || stage->name != array.name) return Stmt();
      Stmt computed = IfThenElse::make(k_.block.is_first_of(around_), stage->body);
      if (is_in_warp && span > 1) {
        const Expr own = make_load(array.type, array.name, 0);
        computed = Block::make(
            computed, make_store(array.name, shuffle_call(own, 0, static_cast<int>(span)), 0));
      }
      return ProducerConsumer::make_produce(stage->name, computed);
    });
    if (!is_in_warp) return in_shared_memory(array, alone);
    if (Kernel::find(k_.registers, array.name) == nullptr) k_.registers.push_back(array);
    return mutate(alone);
  }

  Stmt in_shared_memory(LocalArray array, Stmt body) {
    const Expr slice =
        product({ceil_div(array.size, 16 / array.type.bytes()), 16 / array.type.bytes()});
    Expr slices = wide(1);
    Expr mine = 0;
    for (const Binding axis : around_) {
      const int size = static_cast<int>(k_.block.group(axis).size);
      mine = is_const_zero(mine) ? BlockShape::index(axis) : mine * size + BlockShape::index(axis);
      slices = product({slices, size});
    }
    array.size = product({slice, slices});
    if (Kernel::find(k_.shared, array.name) == nullptr) k_.shared.push_back(array);
    if (k_.is_hand_written) return mutate(body);

    if (!around_.empty()) {
      body = reindex(body, array.name,
                     [&](const Expr& index) { return mine * folded(cast(i32, slice)) + index; });
    }
    const int64_t span = k_.block.span_of(around_);
    const bool is_in_warp = span <= kWarpSize && is_power_of_two(span);
    const Stmt barrier = span == 1
                             ? Evaluate::make(0)
                             : sync_statement(is_in_warp ? static_cast<int>(span) : kWholeBlock);
    barriers_[array.name] = barrier;
    body = mutate(body);
    // The next iteration must not overwrite what slower threads still read.
    return is_in_loop_ ? Block::make(body, barrier) : body;
  }

  Stmt visit(const ProducerConsumer* op) override {
    const Stmt body = mutate(op->body);
    // Halide numbers the arrays of a Func with several values.
    auto barrier = barriers_.find(op->name);
    if (barrier == barriers_.end()) barrier = barriers_.find(op->name + ".0");
    return op->is_producer && barrier != barriers_.end() ? Block::make(body, barrier->second)
                                                         : body;
  }

  Stmt visit(const Free* /*op*/) override { return Evaluate::make(0); }

  Stmt visit(const Store* op) override {
    if (Kernel::find(k_.registers, op->name) != nullptr) return op;
    Expr is_first = k_.block.is_first_of(around_);
    if (k_.cluster_blocks > 1 && !is_in_cluster_loop_ && k_.is_global(op->name))
      is_first = both(is_first, k_.rank_in_cluster() == 0);
    return make_store(op->name, op->value, op->index, both(op->predicate, is_first));
  }

  Kernel& k_;
  std::vector<Binding> around_;
  bool is_in_loop_ = false, is_in_cluster_loop_ = false;
  std::map<std::string, Stmt> barriers_;
};

}  // namespace

Stmt map_threads(const Stmt& s, Kernel& k) {
  return MapThreads(k).mutate(s);
}

}  // namespace heddle::lower
