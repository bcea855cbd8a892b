#include "tests/properties/steps/operands.h"

#include "tests/properties/split_mix.h"
#include "tests/properties/steps/steps.h"

namespace heddle::test::pipelines {
namespace {

int category(Type type) {
  return type.is_bool() ? 0 : type.is_float() ? 2 : 1;
}

Exact single(const Number& value) {
  return {{}, [&](const Sizes&) { return value; }};
}

Sizes sizes_in(const Case& call, const Extents& shape) {
  Sizes sizes;
  for (const Extent& extent : shape) sizes.push_back(extent.in(call));
  return sizes;
}

// Some of the last axes of `x`, some of them as ones. Where `x` has a 1, it may have more.
Extents broadcasting_shape(Dice& dice, const Node& x) {
  Extents shape = without(extents_of(x), 0, dice.one_in(2) ? dice.between(0, x.rank()) : 0);
  for (Extent& size : shape) {
    if (dice.one_in(4)) size = fixed_extent(known_value(size) == 1 ? 5 : 1);
  }
  if (dice.one_in(10) && shape.size() == x.shape().size() && x.rank() < 5)
    shape.insert(shape.begin(), fixed_extent(3));
  return shape;
}

Operand random_literal(Dice& dice) {
  if (dice.one_in(2)) {
    const int value = dice.pick<int>({1, 2, 3, 0, -1, -3, 7, 300});
    return {{value, cat(value)}, [=](const Case&) { return single(value); }};
  }
  const auto text = dice.pick<std::string>({"0.5", "2.0", "0.1", "-2.5", "-0.0", "1e-3", "1000.1"});
  const double value = std::stod(text);
  return {{Expr(value), text}, [=](const Case&) { return single(value); }};
}

Operand random_number(Pipeline& p, Dice& dice, const Node& x) {
  const int form = dice.between(0, 3);
  if (form < 2) return random_literal(dice);
  if (form == 2) {
    const Extent size = extents_of(x).back();
    return {size, [=](const Case& call) { return single(size.in(call)); }};
  }
  const Named<Scalar> scalar = p.scalar(dice.pick<Type>({f32, i32, i64, f64}));
  return {{scalar, scalar.code}, [=](const Case& call) { return call[scalar]; }};
}

Node add_arange(Pipeline& p, Dice& dice, const Extent& size) {
  const Type type = dice.one_in(2) ? random_type(dice) : Type(i64);
  const int start = dice.pick<int>({0, 0, 3, -5}), step = dice.pick<int>({1, 1, 2, -3});
  const auto reference = [=](const Case& call) {
    return Exact({size.in(call)}, [&](const Sizes& i) { return start + i[0] * step; });
  };
  if (start == 0 && step == 1)
    return p.add(Kind::pointwise, {}, HEDDLE_WRITTEN((size, type), Tensor::arange(size, type)),
                 reference);
  return p.add(Kind::pointwise, {},
               HEDDLE_WRITTEN((start, size, step, type),
                              Tensor::arange(start, start + size * step - step / 2, step, type)),
               reference);
}

Node add_made_tensor(Pipeline& p, Dice& dice, const Node& x) {
  const int form = dice.between(0, 2);
  if (form == 0) return add_arange(p, dice, extents_of(x).back());
  const Extents shape = broadcasting_shape(dice, x);
  const auto sizes = listed<Expr>(shape);
  if (form == 1) {
    const Operand number = random_number(p, dice, x);
    const Named<Tensor::Operand>& value = number.written;
    Type type = random_type_of_any_width(dice);
    // A literal that does not fit is rightly refused.
    if ((type.is_uint() && !type.is_bool() && value.code[0] == '-') ||
        ((type == u8 || type == i8) && value.code.size() > 2))
      type = i32;
    return p.add(
        Kind::pointwise, {}, HEDDLE_WRITTEN((sizes, value, type), Tensor::full(sizes, value, type)),
        [=](const Case& call) {
          const Number each = converted(type, number.type(), number.values(call).values[0]);
          return Exact(sizes_in(call, shape), [&](const Sizes&) { return each; });
        });
  }
  const Named<Scalar> seed = p.scalar(dice.one_in(2) ? i64 : i32);
  return p.add(Kind::pointwise, {}, HEDDLE_WRITTEN((sizes, seed), Tensor::uniform(sizes, seed)),
               [=](const Case& call) {
                 uint64_t position = 0;
                 return Exact(sizes_in(call, shape), [&](const Sizes&) {
                   return split_mix_fraction(call[seed].values[0].integer(), position++);
                 });
               });
}

Exact broadcast(const std::vector<Exact>& all, const Elementwise& element) {
  Sizes shape;
  for (const Exact& each : all) {
    if (each.shape.size() > shape.size())
      shape.insert(shape.begin(), each.shape.size() - shape.size(), 1);
    auto size = shape.rbegin();
    for (auto own = each.shape.rbegin(); own != each.shape.rend(); ++own, ++size) {
      if (*size == 1) *size = *own;
    }
  }
  return {shape, [&](const Sizes& i) {
            std::vector<Number> values;
            for (const Exact& each : all)
              values.push_back(each[without(i, 0, i.size() - each.shape.size())]);
            return element(values);
          }};
}

}  // namespace

Operand::Operand(const Node& tensor)
    : written(static_cast<const Tensor&>(tensor), tensor.code),
      values([tensor](const Case& call) { return call[tensor]; }) {}

Operand::Operand(const Named<Expr>& number, Pipeline::Reference values)
    : written(static_cast<const Expr&>(number), number.code), values(std::move(values)) {}

Node broadcasting_input(Pipeline& p, Dice& dice, const Node& x, Type type) {
  return p.data_input(dice, broadcasting_shape(dice, x), type);
}

Operand random_operand_beside(Pipeline& p, Dice& dice, const Node& x) {
  const int form = dice.between(0, 6);
  if (form < 2) return random_number(p, dice, x);
  if (form > 4) return Operand(add_made_tensor(p, dice, x));
  const Type type = dice.all_but_one_in(3) ? random_type_of_any_width(dice) : x.type();
  return Operand(broadcasting_input(p, dice, x, type));
}

Type promoted(Type a, Type b) {
  if (category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (a.bits() != b.bits() || a == b) return a.bits() > b.bits() ? a : b;
  return a.is_float() ? f32 : i16;  // of integers, only i8 and u8 are drawn that are as wide
}

// A tensor of rank 0, and after it a number, counts only if it is of a higher category.
Type common_type(const Operands& operands) {
  std::optional<Type> of_axes, of_rank_0, of_numbers;
  for (const Operand& each : operands) {
    const bool is_number = !each.written.tensor;
    const Type type = !is_number ? each.type() : Type(each.type().is_float() ? f32 : i64);
    std::optional<Type>& own = is_number ? of_numbers : each.has_axes() ? of_axes : of_rank_0;
    own = promoted(own.value_or(type), type);
  }
  std::optional<Type> common = of_axes;
  for (const std::optional<Type>& lesser : {of_rank_0, of_numbers}) {
    if (!common || (lesser && category(*lesser) > category(*common))) common = lesser;
  }
  return *common;
}

void expect_type(const Node& y, Type type) {
  if (y.type() != type)
    throw std::logic_error(cat(y.code, " is ", spelling(y.type()), ", not ", spelling(type)));
}

Node add_broadcast(Pipeline& p, const Operands& operands, Type type,
                   const Written<std::function<Tensor()>>& definition, const Elementwise& element) {
  std::vector<Node> tensors;
  for (const Operand& each : operands) {
    if (each.written.tensor) tensors.emplace_back(*each.written.tensor, each.written.code);
  }
  Node y = p.add(Kind::pointwise, tensors, definition, [=](const Case& call) {
    std::vector<Exact> all;
    for (const Operand& each : operands) all.push_back(each.values(call));
    return broadcast(all, element);
  });
  // The other inputs are never overwritten, so it does not matter where they are read.
  const auto is_spread = [&](const Node& each) {
    const bool may_be_overwritten = each == p.inputs[0] || p.source_of(each) != nullptr;
    return may_be_overwritten && !have_one_shape(each, y);
  };
  if (std::any_of(tensors.begin(), tensors.end(), is_spread))
    p.operations.back().kind = Kind::gather;
  expect_type(y, type);
  return y;
}

}  // namespace heddle::test::pipelines
