// For Hopper, ptxas 13.0 makes one instruction of a clamp at 0 and a test whether the result equals
// an operand, and the test then comes out wrong. (13.5 keeps them apart.) The driver's JIT does the
// same, so no equality that such a clamp could lead to may reach the PTX as one.
#include <utility>

#include "dsl/graph/definitions.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {

Stmt hide_equalities(const Stmt& s, const Kernel& k) {
  std::set<std::string> clamped;  // lets and register arrays
  const auto may_be_clamped = [&](const Expr& value) {
    bool found = false;
    replace(value, [&](const Expr& e) {
      if (!e.type().is_int_or_uint() || e.type().is_bool() || k.variant.host().can_evaluate(e))
        return e;
      // Each lane's bit of a mask is not the result of a clamp, wherever the mask came from.
      if (as_call(e, Intrinsic::opaque) != nullptr && e.type().is_vector()) return e;
      const auto* load = e.as<Load>();
      const auto* var = e.as<Variable>();
      found = found || e.as<Min>() != nullptr || e.as<Max>() != nullptr ||
              (load != nullptr && clamped.count(load->name) > 0) ||
              (var != nullptr && clamped.count(var->name) > 0);
      return found || load != nullptr ? e : Expr();
    });
    return found;
  };
  // A loop may carry a value back to an earlier statement.
  for (size_t known = SIZE_MAX; std::exchange(known, clamped.size()) != clamped.size();) {
    for_each<LetStmt>(s, [&](const LetStmt* let) {
      if (may_be_clamped(let->value)) clamped.insert(let->name);
    });
    for_each<Store>(s, [&](const Store* store) {
      if (Kernel::find(k.registers, store->name) != nullptr && may_be_clamped(store->value))
        clamped.insert(store->name);
    });
  }
  return rewrite(s, [&](const Expr& e) {
    if (e.as<EQ>() == nullptr && e.as<NE>() == nullptr) return Expr();
    const std::vector<Expr> sides = operands_of(e);
    if (!may_be_clamped(sides[0]) && !may_be_clamped(sides[1])) return Expr();
    const Expr same = call_to(Intrinsic::have_same_bits, e.type(), sides);
    return e.as<EQ>() != nullptr ? same : !same;
  });
}

}  // namespace heddle::lower
