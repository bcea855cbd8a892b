#include "dsl/ir/intrinsics.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

Expr masked_load(const Expr& e, const Expr& mask) {
  const auto* load = e.as<Load>();
  if (load == nullptr) return {};
  // A vector condition around a scalar load is one of Halide's lazy selects; it loads for all
  // lanes.
  if (mask.type().is_vector() && mask.type().lanes() != load->type.lanes()) return {};
  return make_load(load->type, load->name, load->index, both(load->predicate, mask));
}

Stmt masked(const Stmt& s, const Expr& mask) {
  const Stmt loads = rewrite(s, [&](const Expr& e) { return masked_load(e, mask); });
  return rewrite_statements(loads, [&](const Stmt& statement) {
    const auto* store = statement.as<Store>();
    if (store == nullptr) return Stmt();
    return make_store(store->name, store->value, store->index, both(store->predicate, mask));
  });
}

class MaskBranches : public IRMutator {
 public:
  explicit MaskBranches(Kernel& kernel) : k_(kernel) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* op) override {
    const ScopedValue<bool> vector(is_in_vector_,
                                   is_in_vector_ || op->for_type == ForType::Vectorized);
    return IRMutator::visit(op);
  }

  // A branch stays where it skips a loop or holds only prefetches, unless threads meet inside it.
  bool stays(const Stmt& s) const {
    if (is_in_vector_ || contains<Call>(s, is_collective)) return false;
    if (k_.is_hand_written) return true;
    return contains<For>(s, [](const For* loop) { return loop->for_type == ForType::Serial; }) ||
           !contains<Store>(s, [](const Store*) { return true; });
  }

  Stmt visit(const IfThenElse* op) override {
    if (stays(op)) return IRMutator::visit(op);
    const std::string name = k_.fresh("active");
    const Expr active = variable(name, boolean);
    std::vector<Stmt> sides{masked(mutate(op->then_case), active)};
    if (op->else_case.defined()) sides.push_back(masked(mutate(op->else_case), !active));
    return LetStmt::make(name, mutate(op->condition), sequence(sides));
  }

  Expr visit(const Call* op) override {
    if (!op->is_intrinsic(Call::if_then_else)) return IRMutator::visit(op);
    const std::string name = k_.fresh("active");
    const Expr active = variable(name, op->args[0].type());
    const auto side = [&](size_t i, const Expr& mask) {
      if (i >= op->args.size()) return make_zero(op->type);
      return rewrite(mutate(op->args[i]), [&](const Expr& e) { return masked_load(e, mask); });
    };
    return Let::make(name, mutate(op->args[0]),
                     Select::make(active, side(1, active), side(2, !active)));
  }

  Kernel& k_;
  bool is_in_vector_ = false;
};

}  // namespace

Stmt mask_branches(const Stmt& s, Kernel& k) {
  return MaskBranches(k).mutate(s);
}

}  // namespace heddle::lower
