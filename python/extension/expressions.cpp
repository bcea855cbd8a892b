// Expressions. Elements follow the rules of tensor algebra, and numbers those of Python.
#include "dsl/ir/host_values.h"
#include "dsl/support/refuse.h"
#include "python/extension/values.h"

namespace heddle::python {
namespace {

using algebra::Element;
using detail::Binary;

Element number(const Expr& value) {
  return {value, Element::of_number};
}

// Sizes are multiplied in 32 bits, which a shape needs. Python's integers do not wrap.
Expr unwrapped(const Expr& e) {
  using namespace Halide::Internal;
  if (const auto* op = e.as<Add>()) return unwrapped(op->a) + unwrapped(op->b);
  if (const auto* op = e.as<Sub>()) return unwrapped(op->a) - unwrapped(op->b);
  if (const auto* op = e.as<Mul>()) return unwrapped(op->a) * unwrapped(op->b);
  if (const auto* op = e.as<Div>()) return unwrapped(op->a) / unwrapped(op->b);
  if (const auto* op = e.as<Mod>()) return unwrapped(op->a) % unwrapped(op->b);
  if (const auto* op = e.as<Min>()) return Halide::min(unwrapped(op->a), unwrapped(op->b));
  if (const auto* op = e.as<Max>()) return Halide::max(unwrapped(op->a), unwrapped(op->b));
  if (const auto* op = e.as<Select>())
    return Halide::select(op->condition, unwrapped(op->true_value), unwrapped(op->false_value));
  if (const auto* op = Call::as_intrinsic(e, {Call::shift_left, Call::shift_right})) {
    const Expr value = unwrapped(op->args[0]), bits = heddle::cast(u64, op->args[1]);
    return op->is_intrinsic(Call::shift_left) ? value << bits : value >> bits;
  }
  if (const auto* op =
          Call::as_intrinsic(e, {Call::bitwise_and, Call::bitwise_or, Call::bitwise_xor})) {
    const std::vector<Expr> both{unwrapped(op->args[0]), unwrapped(op->args[1])};
    return Call::make(i64, op->name, both, op->call_type);
  }
  return heddle::cast(i64, e);
}

bool is_computed(const Element& x) {
  return x.value.as<Halide::Internal::Variable>() == nullptr && !known_value(x.value);
}

Element beside(const Element& x, Type other) {
  const bool widens = x.weight == Element::of_number && x.value.type() == i32 &&
                      (other.is_float() || other.bits() == 64);
  return widens ? number(unwrapped(x.value)) : x;
}

Element operate(const std::string& name, Element a, Element b) {
  const Binary operation = algebra::binary_named(name);
  const bool are_numbers = a.weight == Element::of_number && b.weight == Element::of_number;
  bool is_real = operation == Binary::div || a.value.type().is_float() || b.value.type().is_float();
  if (are_numbers && !is_real && operation == Binary::pow) {
    const std::optional<int64_t> exponent = known_value(b.value);
    if (!exponent) {
      refuse("Python needs the sign of ", ir::host_text(b.value),
             " to tell whether this power is an int; make the base a float");
    }
    is_real = *exponent < 0;
  }
  // A size is never negative, and the proof that a read is in range needs the plain forms.
  if (!is_real && b.weight == Element::of_number && !known_value(b.value) &&
      a.value.type() == i32 && b.value.type() == i32 &&
      (operation == Binary::floor_divide || operation == Binary::remainder)) {
    return {operation == Binary::remainder ? a.value % b.value : a.value / b.value, a.weight};
  }
  const bool widens =
      is_real || (are_numbers && operation >= Binary::lt && (is_computed(a) || is_computed(b)));
  a = beside(a, widens ? Type(f64) : b.value.type());
  b = beside(b, widens ? Type(f64) : a.value.type());
  if (!are_numbers) return {algebra::combined(operation, a, b)};
  const auto exact = [&](const Element& x) {
    return Element{is_real ? heddle::cast(f64, x.value) : x.value};
  };
  return number(algebra::combined(operation, exact(a), exact(b)));
}

// A function of a number is a number, with the digits of Python's float.
Element apply(const std::string& name, const Element& x) {
  const detail::Unary operation = algebra::unary_named(name);
  const Expr result = algebra::mapped(operation, x.value);
  if (x.weight != Element::of_number) return {result};
  if (!result.type().is_float()) return number(result);
  return number(algebra::mapped(operation, heddle::cast(f64, beside(x, f64).value)));
}

// Both in their common type.
template <typename Choice>
auto of_sides(const char* name, const Choice& choice) {
  return [=](const Expr& condition, const Element& a, const Element& b) {
    const Type type = a.weight == Element::of_number && a.value.type() == i32 &&
                              b.weight == Element::of_number && b.value.type() == i32
                          ? Type(i32)
                          : algebra::common_type(name, {a, b});
    return choice(condition, heddle::cast(type, a.value), heddle::cast(type, b.value));
  };
}

Element size(const std::string& name, int least, int most, int divisor,
             std::optional<int> typical) {
  Size stated(name);
  if (least > 0 || most < INT32_MAX) stated = stated.between(least, most);
  if (divisor != 1) stated = stated.multiple_of(divisor);
  return number(typical ? stated.typically(*typical) : stated);
}

}  // namespace

void add_expressions(const Functions& f) {
  using Text = const std::string&;
  using Of = const Expr&;
  f.add("size", size);
  f.add("scalar", [](Text name, Type type) -> Expr { return Scalar(name, type); });
  f.add("type_of", [](const Element& x) { return x.value.type(); });
  f.add("known_value", [](Of x) {
    const bool is_of_sizes = x.type().is_bool() && ir::depends_on_parameters_only(x);
    return known_value(is_of_sizes ? Halide::Internal::simplify(x) : x);
  });
  f.add("text_of", [](const Element& element) {
    const Expr& x = element.value;
    if (const auto* scalar = x.as<Halide::Internal::Variable>(); scalar && scalar->param.defined())
      return scalar->name;
    return ir::depends_on_parameters_only(x) ? ir::host_text(x) : "an element";
  });
  f.add("operate", operate);
  f.add("as_operand", [](const Element& x) { return beside(x, f64); });
  f.add("apply", apply);
  f.add("clamp", algebra::clamped);
  f.add("cast",
        [](Type type, const Element& x) { return heddle::cast(type, beside(x, type).value); });
  f.add("saturating_cast", [](Type type, Of x) { return Halide::saturating_cast(type, x); });
  f.add("reinterpret", [](Type type, Of x) { return Halide::reinterpret(type, x); });
  f.add("likely", [](Of x) { return Halide::likely(x); });
  f.add("select", of_sides("where", [](Of c, Of a, Of b) { return Halide::select(c, a, b); }));
  f.add("if_then_else",
        of_sides("if_then_else", [](Of c, Of a, Of b) { return if_then_else(c, a, b); }));
  f.add("rarely", of_sides("rarely", [](Of c, Of a, Of b) { return rarely(c, a, b); }));
  f.add("fma", [](const Element& a, const Element& b, const Element& c) {
    const Type type = algebra::common_type("fma", {a, b, c});
    return fma(heddle::cast(type, a.value), heddle::cast(type, b.value),
               heddle::cast(type, c.value));
  });
  f.add("silu", [](Of x) { return silu(x); });
  f.add("approx_exp", approx_exp);
  f.add("random_word", [](const Values& keys, const std::optional<Expr>& counter) {
    return counter ? random_word(random_word(keys), *counter) : random_word(keys);
  });
  f.add("random_uniform", [](Of seed, Of counter) { return random_uniform(seed, counter); });
  f.add("round_stochastically", [](Of x, Of word) { return round_stochastically(x, word); });
  f.add("fold", fold);
  f.add("partition_point", partition_point);
  f.add("check_data", check_data);
  f.add("check_index", check_index);
  f.add("element_count", [](const Shape& shape) { return number(element_count(shape)); });
  f.add("unravel", unravel);
  f.add("row_major_position", row_major_position);
}

}  // namespace heddle::python
