#include "tests/properties/case.h"

namespace heddle::test::pipelines {
namespace {

using Flavour = Case::Flavour;

// The elements have dice of their own, so that the recipe holds only their seed.
Exact random_array(Dice& dice, const Sizes& shape, const std::function<Number(Dice&)>& element) {
  Dice elements(dice.between(0, 1023));
  // Some have one value in most places: a hot row, or a mask that is nearly all on or off.
  const bool is_skewed = dice.one_in(4);
  std::optional<Number> common;
  Exact drawn(shape, [&](const Sizes&) {
    if (!common) common = element(elements);
    return is_skewed && !elements.one_in(16) ? *common : element(elements);
  });
  if (shape.size() < 2 || !dice.one_in(8)) return drawn;
  // These may be given with a stride of 0.
  const int axis = dice.between(0, shape.size() - 1);
  return {shape, [&](const Sizes& i) { return drawn[with(i, axis, 0)]; }};
}

Number random_float(Dice& dice, Flavour flavour, int rarity) {
  if (flavour == Flavour::small_integers) return dice.between(-8, 8);
  if (flavour == Flavour::eighths) return dice.between(-32, 32) / 8.0L;
  if (flavour == Flavour::negative_zeros)
    return dice.one_in(4 * rarity) ? dice.between(-1, 1) : -0.0L;
  if (flavour == Flavour::extremes && dice.one_in(rarity))
    return dice.pick<Real>({HUGE_VALL, -HUGE_VALL, NAN, 0.0L, -0.0L});
  const Real fraction = dice.between(-999'999, 999'999) / 999'999.0L;
  return std::ldexp(fraction, dice.between(-2, 4));
}

Number random_integer(Dice& dice, Flavour flavour, int rarity, Type type) {
  const bool is_extreme =
      flavour == Flavour::reals || (flavour == Flavour::extremes && dice.one_in(rarity));
  if (type.is_bool()) return dice.between(0, 1);
  if (!is_extreme) return dice.between(type.is_uint() ? 0 : -8, 8);
  if (type.bits() < 32) return dice.between(lowest(type).integer(), highest(type).integer());
  const Type range = dice.one_in(4) ? Type(i32) : type;
  const int inwards = dice.pick<int>({0, 0, 1, 2, 147'483'647});
  return dice.one_in(2) ? lowest(range).least + inwards : highest(range).least - inwards;
}

}  // namespace

int random_size(Dice& dice, int most) {
  if (dice.one_in(60)) return 0;
  std::vector<int> sizes{1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 8, 9, 15, 16, 24, 31, 32, 33, 40, 64, 65};
  if (most > 65 && dice.one_in(4)) sizes = {100, 128, 255, 256, 257, 1000, 1024, 4100, 20'000};
  while (sizes.back() > most) sizes.pop_back();
  return dice.pick(sizes);
}

Exact Case::random_data(Dice& dice, const Sizes& shape, Type type) const {
  const int rarity = dice.pick<int>({3, 30, 300});
  return random_array(dice, shape, [&](Dice& elements) {
    return type.is_float() ? rounded(type, random_float(elements, flavour_, rarity))
                           : random_integer(elements, flavour_, rarity, type);
  });
}

Exact random_integers(Dice& dice, const Sizes& shape, int64_t least, int64_t most) {
  return random_array(dice, shape, [&](Dice& elements) {
    if (least > most) throw Unsuitable();
    return elements.between(least, most);
  });
}

}  // namespace heddle::test::pipelines
