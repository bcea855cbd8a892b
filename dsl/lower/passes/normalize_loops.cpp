#include "dsl/ir/let_tracker.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

class NormalizeLoops : public LetTracker {
 public:
  explicit NormalizeLoops(Kernel& kernel) : k_(kernel) {}

 private:
  using LetTracker::visit;

  ForType type_of(Binding binding) const {
    if (is_block(binding) || binding == Binding::cluster_block) return ForType::GPUBlock;
    if (is_thread(binding)) return ForType::GPUThread;
    // The last resort of a module is rarely run, so it is kept small and quick to compile.
    if (k_.variant.kind().allowed.empty() && k_.stages.empty() && k_.collectives.empty())
      return ForType::Serial;
    if (binding == Binding::unrolled) return ForType::Unrolled;
    return binding == Binding::vectorized ? ForType::Vectorized : ForType::Serial;
  }

  Stmt visit(const For* op) override {
    const LoopTag tag = k_.loops.at(op->name);
    const ForType type = type_of(tag.binding);
    const std::string name = k_.fresh(tag.name);
    k_.loops[name] = tag;
    const Expr most = upper_bound(op->extent, k_.variant.host());
    Expr extent = op->extent;
    const bool is_grid = type == ForType::GPUBlock && k_.variant.host().can_evaluate(extent);
    if (type != ForType::Serial && !is_grid) {
      if (!most.defined() || (!is_const(most) && type != ForType::GPUBlock)) {
        k_.refuse(
            tag.stage,
            cat("loop ", tag.name, " is ", binding_name(tag.binding),
                ", so it needs a constant extent, but what is read of it has no constant bound"),
            "split it and use the inner loop");
      }
      extent = is_const(most) ? simplify(max(most, 1)) : most;
    }
    const Expr index = variable(name);
    const Interval range(0, most.defined() ? most - 1 : Interval::pos_inf());
    const ScopedBinding<Interval> binding(ranges, name, range);
    Stmt body =
        mutate(LetStmt::make(op->name, is_const_zero(op->min) ? index : op->min + index, op->body));
    if (!equal(extent, op->extent)) body = IfThenElse::make(index < op->extent, body);
    return For::make(name, 0, extent, type, op->partition_policy, op->device_api, body);
  }

  Stmt visit(const Allocate* op) override {
    std::vector<Expr> sizes;
    for (const Expr& extent : op->extents) {
      const Expr most = upper_bound(extent, k_.variant.host());
      if (!most.defined()) {
        k_.refuse(nullptr, cat("nothing bounds how much of ", hint_of(op->name), " a block reads"),
                  "compute it at another loop, or clamp the coordinates that read it");
      }
      sizes.push_back(folded(max(most, 1)));
    }
    return Allocate::make(op->name, op->type, op->memory_type, {product(sizes)}, const_true(),
                          mutate(op->body));
  }

  Kernel& k_;
};

}  // namespace

Stmt normalize_loops(const Stmt& s, Kernel& k) {
  return NormalizeLoops(k).mutate(s);
}

}  // namespace heddle::lower
