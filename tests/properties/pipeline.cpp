#include "tests/properties/pipeline.h"

namespace heddle::test::pipelines {

Extent fixed_extent(int size) {
  return {{size, cat(size)}, [size](const Case&) { return size; }};
}

Extents extents_of(const Node& x) {
  Extents extents;
  for (int axis = 0; axis < x.rank(); ++axis) {
    extents.emplace_back(Named(x.size(axis), cat(x.code, ".size(", axis, ")")),
                         [x, axis](const Case& call) { return call[x].shape[axis]; });
  }
  return extents;
}

bool have_one_shape(const Tensor& a, const Tensor& b) {
  return join(a.shape(), ",") == join(b.shape(), ",");
}

bool have_one_shape_and_type(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && have_one_shape(a, b);
}

void Pipeline::start_part(const std::string& part) {
  part_ = part;
  part_start_ = variables_.size();
}

Extent Pipeline::random_extent(Dice& dice, int most) {
  const int size = random_size(dice, most);
  if (!has_symbolic_sizes || !dice.all_but_one_in(3)) return fixed_extent(size);
  if (!dice.one_in(5)) return symbolic_extent(most);
  const int divisor = dice.pick<int>({1, 2, 8}), usual = size / divisor * divisor;
  const std::string name = listing.next_name();
  const Named<Expr> stated =
      dice.one_in(2)
          ? listing.declare(HEDDLE_WRITTEN((name, usual), Expr(Size(name).typically(usual))))
          : listing.declare(HEDDLE_WRITTEN((name, most, divisor),
                                           Expr(Size(name).between(0, most).multiple_of(divisor))));
  add_variable(name, [most, divisor](const Case&, Dice& call_dice) {
    return Exact({},
                 [&](const Sizes&) { return random_size(call_dice, most) / divisor * divisor; });
  });
  return {stated, [stated](const Case& call) { return call[stated].values[0].integer(); }};
}

Extent Pipeline::symbolic_extent(int most) {
  return symbolic_extent([most](Dice& dice) { return random_size(dice, most); });
}

Extent Pipeline::symbolic_extent(const std::function<int(Dice&)>& draw) {
  const std::string name = listing.next_name();
  const Named<Expr> size = listing.declare(HEDDLE_WRITTEN((name), Expr(Size(name))));
  add_variable(name, [draw](const Case&, Dice& dice) {
    return Exact({}, [&](const Sizes&) { return draw(dice); });
  });
  return {size, [size](const Case& call) { return call[size].values[0].integer(); }};
}

Extent Pipeline::dependent_extent(const std::function<int64_t(const Case&)>& value) {
  const std::string name = listing.next_name();
  return {listing.declare(HEDDLE_WRITTEN((name), Expr(Size(name)))), value};
}

Named<Scalar> Pipeline::scalar(Type type) {
  const std::string name = listing.next_name();
  add_variable(name,
               [type](const Case& call, Dice& dice) { return call.random_data(dice, {}, type); });
  return scalars.emplace_back(listing.declare(HEDDLE_WRITTEN((name, type), Scalar(name, type))));
}

Node Pipeline::input(Dice& dice, const Extents& shape, Type type, const Draw& draw) {
  const std::string name = listing.next_name();
  const auto sizes = listed<Expr>(shape);
  const auto layout = listed<int>(dice.one_in(5) ? dice.permutation(shape.size()) : Layout());
  add_variable(name, [shape, draw](const Case& call, Dice& values) {
    Sizes known;
    for (const Extent& extent : shape) known.push_back(extent.in(call));
    return draw(call, values, known);
  });
  if (dice.one_in(4)) {
    return inputs.emplace_back(
        listing.declare(HEDDLE_WRITTEN((sizes, type, layout), placeholder(sizes, type, layout))));
  }
  return inputs.emplace_back(listing.declare(
      HEDDLE_WRITTEN((name, sizes, type, layout), placeholder(name, sizes, type, layout))));
}

Node Pipeline::data_input(Dice& dice, const Extents& shape, Type type) {
  return input(dice, shape, type, [type](const Case& call, Dice& values, const Sizes& sizes) {
    return call.random_data(values, sizes, type);
  });
}

Node Pipeline::mask_input(Dice& dice, const Extents& shape) {
  const Type type = dice.one_in(3) ? u8 : boolean;
  return input(dice, shape, type, [type](const Case&, Dice& values, const Sizes& sizes) {
    // In a nearly full mask, whole vectors are set.
    Exact mask = random_integers(values, sizes, 0, values.pick<int64_t>({1, 1, 40}));
    for (int64_t at = 0; at < mask.count(); ++at) {
      const int64_t set = type == u8 ? at * 37 % 255 + 1 : 1;
      mask.values[at] = mask.values[at].integer() != 0 ? set : 0;
    }
    return mask;
  });
}

Node Pipeline::index_input(Dice& dice, const Extents& shape, const Extent& end, int least) {
  const Type type = dice.one_in(2) ? i64 : i32;
  return input(dice, shape, type, [end, least](const Case& call, Dice& values, const Sizes& sizes) {
    // Few distinct indices make long runs, and lanes that name one element.
    const int64_t most = values.pick<int64_t>({INT32_MAX, INT32_MAX, 3});
    return random_integers(values, sizes, least, std::min(end.in(call) - 1, most));
  });
}

void Pipeline::add_input(const Node& input, const Reference& reference) {
  inputs.push_back(input);
  add_variable(input.code, [reference](const Case& call, Dice&) { return reference(call); });
}

void Pipeline::add_variable(const std::string& code,
                            std::function<Exact(const Case&, Dice&)> evaluate) {
  variables_.push_back({code, next_part(), std::move(evaluate)});
}

void Pipeline::add_operation(const Operation& operation, const Reference& reference) {
  operations.push_back(operation);
  add_variable(operation.result.code,
               [reference, type = operation.result.type()](const Case& call, Dice&) {
                 Exact y = reference(call);
                 for (Number& value : y.values) value = rounded(type, value);
                 return y;
               });
}

void Pipeline::add_fault(const Node& result, const std::function<bool(const Case&)>& occurs) {
  faults_.emplace_back(result, occurs);
}

Case Pipeline::draw_case(Recipe& recipe, int number) const {
  const std::string part = cat("call ", number);
  Case call(static_cast<Case::Flavour>(recipe.dice(part).between(0, 4)));
  for (const Variable& variable : variables_) {
    Dice dice = recipe.dice(cat(part, " ", variable.part));
    call.set(variable.code, variable.evaluate(call, dice));
  }
  for (const auto& [result, occurs] : faults_) {
    if (occurs(call)) call.faulty.push_back(result);
  }
  return call;
}

const Operation* Pipeline::source_of(const Tensor& tensor) const {
  const auto found = std::find_if(operations.begin(), operations.end(),
                                  [&](const Operation& each) { return each.result == tensor; });
  return found == operations.end() ? nullptr : &*found;
}

const std::string& Pipeline::part_of(const Node& tensor) const {
  return std::find_if(variables_.begin(), variables_.end(),
                      [&](const Variable& each) { return each.code == tensor.code; })
      ->part;
}

}  // namespace heddle::test::pipelines
