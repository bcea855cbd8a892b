// Two things that Halide does about shared memory that a launch plan and today's GPUs cannot
// follow.
#include "dsl/ir/intrinsics.h"
#include "dsl/ir/let_tracker.h"
#include "dsl/lower/halide/hand_written.h"

namespace heddle::lower {
namespace {

bool is_shared_size(const std::string& buffer) {
  return ends_with(buffer, ".shared_size");
}

// Where tiles differ in size, Halide finds the largest with host loops over the blocks.
class BoundSharedSizes : public LetTracker {
 public:
  explicit BoundSharedSizes(const HostValues& host) : host_(host) {}

 private:
  using LetTracker::visit;

  Stmt visit(const For* op) override {
    const Expr most = upper_bound(op->min + op->extent - 1, host_);
    const Interval range(is_const(op->min) ? op->min : Interval::neg_inf(),
                         most.defined() ? most : Interval::pos_inf());
    const ScopedBinding<Interval> binding(ranges, op->name, range);
    const Stmt body = mutate(op->body);
    const bool is_needed = contains<Store>(body, [](const Store*) { return true; });
    return is_needed ? with_body(op, body) : Evaluate::make(0);
  }

  Stmt visit(const Store* op) override {
    const Expr most = is_shared_size(op->name) ? upper_bound(mutate(op->value), host_) : Expr();
    if (!most.defined()) return IRMutator::visit(op);
    sizes_[op->name] = most;
    return Evaluate::make(0);
  }

  Expr visit(const Load* op) override {
    return sizes_.count(op->name) > 0 ? sizes_[op->name] : IRMutator::visit(op);
  }

  Stmt visit(const Allocate* op) override {
    return is_shared_size(op->name) ? mutate(op->body) : IRMutator::visit(op);
  }

  Stmt visit(const Free* op) override { return is_shared_size(op->name) ? Evaluate::make(0) : op; }

  const HostValues& host_;
  Substitution sizes_;
};

// Halide takes the lanes of a warp to run in step, and puts no barrier between their stages.
class SyncLanes : public IRMutator {
  using IRMutator::visit;

  Stmt visit(const For* op) override {
    if (op->for_type == ForType::GPULane) {
      const ScopedValue<int> width(width_, next_power_of_two(constant_value(op->extent).value()));
      return IRMutator::visit(op);
    }
    const Stmt body = mutate(op->body);
    return with_body(op, width_ > 0 ? Block::make(body, sync_statement(width_)) : body);
  }

  Stmt visit(const IfThenElse* op) override { return width_ > 0 ? op : IRMutator::visit(op); }

  Stmt visit(const Block* op) override {
    if (width_ == 0) return IRMutator::visit(op);
    return sequence({mutate(op->first), sync_statement(width_), mutate(op->rest)});
  }

  int width_ = 0;
};

}  // namespace

Stmt bound_shared_sizes(const Stmt& s, const HostValues& host) {
  return BoundSharedSizes(host).mutate(s);
}

Stmt sync_lanes(const Stmt& kernel) {
  const auto is_shared = [](const Allocate* op) {
    return op->memory_type == MemoryType::GPUShared;
  };
  return contains<Allocate>(kernel, is_shared) ? SyncLanes().mutate(kernel) : kernel;
}

}  // namespace heddle::lower
