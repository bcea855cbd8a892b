#include "dsl/ir/sealed.h"

#include <array>

namespace heddle::ir {
namespace {

template <typename Node>
Expr binary(Type /*type*/, const std::vector<Expr>& v) {
  return Node::make(v[0], v[1]);
}

template <typename Node>
Expr conversion(Type type, const std::vector<Expr>& v) {
  return Node::make(type, v[0]);
}

Expr choice(Type /*type*/, const std::vector<Expr>& v) {
  return Select::make(v[0], v[1], v[2]);
}

struct Operation {
  IRNodeType node;
  Intrinsic sealed;
  Expr (*make)(Type, const std::vector<Expr>&);
};

constexpr std::array kOperations{
    Operation{IRNodeType::Add, Intrinsic::sealed_add, binary<Add>},
    Operation{IRNodeType::Sub, Intrinsic::sealed_sub, binary<Sub>},
    Operation{IRNodeType::Mul, Intrinsic::sealed_mul, binary<Mul>},
    Operation{IRNodeType::Div, Intrinsic::sealed_div, binary<Div>},
    Operation{IRNodeType::Mod, Intrinsic::sealed_mod, binary<Mod>},
    Operation{IRNodeType::Min, Intrinsic::sealed_min, binary<Min>},
    Operation{IRNodeType::Max, Intrinsic::sealed_max, binary<Max>},
    Operation{IRNodeType::EQ, Intrinsic::sealed_eq, binary<EQ>},
    Operation{IRNodeType::NE, Intrinsic::sealed_ne, binary<NE>},
    Operation{IRNodeType::LT, Intrinsic::sealed_lt, binary<LT>},
    Operation{IRNodeType::LE, Intrinsic::sealed_le, binary<LE>},
    Operation{IRNodeType::Cast, Intrinsic::sealed_cast, conversion<Cast>},
    Operation{IRNodeType::Reinterpret, Intrinsic::sealed_reinterpret, conversion<Reinterpret>},
    Operation{IRNodeType::Select, Intrinsic::sealed_select, choice},
};

}  // namespace

Expr seal(const Expr& e) {
  for (const Operation& each : kOperations) {
    if (each.node == e.node_type()) return call_to(each.sealed, e.type(), operands_of(e));
  }
  const auto* call = e.as<Call>();
  if (call == nullptr) fail(HEDDLE_ERROR_INTERNAL, "Halide's ", e.node_type(), " cannot be sealed");
  const Call::CallType type = call->is_intrinsic() ? Call::PureIntrinsic : Call::PureExtern;
  return call_to(Intrinsic::sealed_call, e.type(), call->args,
                 {Expr(call->name), static_cast<int>(type)});
}

Expr opened(const Expr& e) {
  const std::optional<Intrinsic> intrinsic = intrinsic_of(e);
  if (intrinsic < Intrinsic::sealed_add) return e;
  for (const Operation& each : kOperations) {
    if (each.sealed == intrinsic) return each.make(e.type(), operands_of(e));
  }
  const auto* call = e.as<Call>();
  return Call::make(e.type(), text_of(call), operands_of(e),
                    static_cast<Call::CallType>(number_of(call, 1)));
}

bool may_overflow(const Expr& operation) {
  const Type type = operation.type().element_of();
  // C++ multiplies these as signed ints.
  if (type == u16) return operation.as<Mul>() != nullptr;
  if (!is_index_type(type)) return false;
  if (const auto* conversion = operation.as<Cast>()) {
    const Type from = conversion->value.type().element_of();
    return !from.is_float() && !type.can_represent(from);
  }
  return operation.node_type() >= IRNodeType::Add && operation.node_type() <= IRNodeType::Div &&
         operation.as<Mod>() == nullptr;
}

}  // namespace heddle::ir
