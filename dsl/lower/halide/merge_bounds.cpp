// Halide may give one coordinate several names, each with other parts in lets, and then not see
// that a region from one to the other has a single element. Written out, they are plainly the same.
#include "dsl/ir/intrinsics.h"
#include "dsl/lower/halide/seam.h"

namespace heddle::lower {
namespace {

class MergeBounds : public IRMutator {
  using IRMutator::visit;

  // Undefined unless `e` is arithmetic on loops and sizes.
  Expr written_out(const Expr& e) const {
    const auto is_any = [](const Load*) { return true; };
    const auto is_foreign = [](const Call* call) {
      return intrinsic_of(call) != Intrinsic::opaque;
    };
    if (!e.type().is_int() || contains<Load>(e, is_any) || contains<Call>(e, is_foreign)) return {};
    return substitute_in_all_lets(simplify(with_values(substitute_in_all_lets(e), values_)));
  }

  Expr constant_or_same(const Expr& e) const {
    const Expr whole = written_out(e);
    return whole.defined() && is_const(whole) ? whole : e;
  }

  Stmt visit(const LetStmt* op) override {
    const Expr whole = written_out(op->value);
    if (!whole.defined()) return IRMutator::visit(op);
    const Expr own = is_const(whole) ? whole : variable(op->name, whole.type());
    const auto [first, is_new] = names_.emplace(whole, own);
    const Expr value = is_new && !is_const(whole) ? op->value : first->second;
    values_[op->name] = whole;
    const Stmt body = mutate(op->body);
    values_.erase(op->name);
    if (is_new) names_.erase(first);
    return LetStmt::make(op->name, value, body);
  }

  Stmt visit(const For* op) override {
    return For::make(op->name, op->min, constant_or_same(op->extent), op->for_type,
                     op->partition_policy, op->device_api, mutate(op->body));
  }

  Stmt visit(const Allocate* op) override {
    std::vector<Expr> extents;
    for (const Expr& extent : op->extents) extents.push_back(constant_or_same(extent));
    return Allocate::make(op->name, op->type, op->memory_type, extents, op->condition,
                          mutate(op->body));
  }

  Substitution values_;
  std::map<Expr, Expr, IRGraphDeepCompare> names_;
};

}  // namespace

Stmt merge_bounds(const Stmt& s) {
  const auto varies = [](const Allocate* array) { return array->constant_allocation_size() == 0; };
  if (!contains<Allocate>(s, varies)) return s;
  const Stmt merged = MergeBounds().mutate(s);
  return contains<Allocate>(merged, varies) ? s : simplify(merged);
}

}  // namespace heddle::lower
