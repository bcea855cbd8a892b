#include "dsl/lower/halide/packed_extreme.h"

#include <heddle/math.h>

#include <cmath>

#include "dsl/graph/definitions.h"
#include "dsl/ir/narrow_floats.h"
#include "dsl/ir/sealed.h"

namespace heddle::lower {
namespace {

using namespace ir;

// Undefined unless `wide` is a widened 16-bit float, or its magnitude.
Expr narrowed(const Expr& wide) {
  const Expr e = opened(wide);
  if (e.type() != f32) return {};
  if (const auto* conversion = e.as<Cast>())
    return is_half(conversion->value.type()) ? conversion->value : Expr();
  const Call* magnitude = Call::as_intrinsic(e, {Call::abs});
  const Expr inner = magnitude != nullptr ? narrowed(magnitude->args[0]) : Expr();
  if (!inner.defined()) return {};
  const Expr bits = seal(Reinterpret::make(u16, inner)) & make_const(u16, 0x7fff);
  return seal(Reinterpret::make(inner.type(), seal(bits)));
}

std::optional<uint64_t> bits_of(const Expr& constant) {
  const Expr e = opened(constant);
  if (e.as<Reinterpret>() != nullptr || e.as<Cast>() != nullptr) {
    const Expr inner = operands_of(e)[0];
    return e.as<Cast>() != nullptr && inner.type().is_float() != e.type().is_float()
               ? std::nullopt
               : bits_of(inner);
  }
  const auto* real = e.as<FloatImm>();
  if (real != nullptr && std::isinf(real->value)) return real->value < 0 ? 0xff800000 : 0x7f800000;
  return as_const_uint(e);
}

}  // namespace

std::optional<PackedExtreme> PackedExtreme::of(const graph::TracedReducer& reducer,
                                               const Reducer::State& identity,
                                               const Reducer::State& term) {
  if (term.size() != 1 || !narrowed(term[0]).defined()) return std::nullopt;
  const Expr a = variable("a", f32), b = variable("b", f32);
  const Expr combined = opened(reducer.combine({a}, {b})[0]);
  PackedExtreme packed;
  packed.type_ = narrowed(term[0]).type();
  packed.is_max_ = equal(combined, Max::make(a, b));
  const bool is_plain = (packed.is_max_ || equal(combined, Min::make(a, b))) &&
                        bits_of(identity[0]) == (packed.is_max_ ? 0xff800000 : 0x7f800000);
  return is_plain ? std::optional(packed) : std::nullopt;
}

Expr PackedExtreme::identity() const {
  const Expr bits = operands_of(constant(type_, is_max_ ? -HUGE_VAL : HUGE_VAL))[0];
  return seal(Reinterpret::make(type_, bits));
}

Expr PackedExtreme::combine(const Expr& state, const Expr& wide_term) const {
  return extreme(state, narrowed(wide_term));
}

Expr PackedExtreme::total(const std::vector<Reducer::State>& lanes) const {
  const auto of_two = [&](const Reducer::State& a, const Reducer::State& b) {
    return Reducer::State{extreme(a[0], b[0])};
  };
  return seal(Cast::make(f32, graph::combine_all(lanes, of_two)[0]));
}

Expr PackedExtreme::extreme(const Expr& a, const Expr& b) const {
  return seal(is_max_ ? Max::make(a, b) : Min::make(a, b));
}

}  // namespace heddle::lower
