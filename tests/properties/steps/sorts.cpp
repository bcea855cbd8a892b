// sort and topk.
#include "tests/properties/steps/lines.h"
#include "tests/properties/steps/steps.h"
#include "tests/properties/steps/tuples.h"

namespace heddle::test::pipelines {
namespace {

// Around the lengths at which a row no longer fits a warp, or a block.
int long_length(Dice& dice) {
  return dice.pick<int>({255, 257, 2047, 2049, 4096, 4097, 8192, 8193, 9001, 13'001});
}

Node long_rows(Pipeline& p, Dice& dice, Type type, int axis) {
  const Extent length =
      dice.one_in(2) ? p.symbolic_extent(long_length) : fixed_extent(long_length(dice));
  return p.data_input(dice, with(Extents(2, fixed_extent(dice.between(1, 3))), axis, length), type);
}

Extent random_count(Dice& dice, const Extent& length) {
  const int count = dice.pick<int>({1, 1, 2, 3, 8, 8, 33, 100, 600, 0});
  if (const auto known = known_value(length))
    return fixed_extent(static_cast<int>(std::min<int64_t>(count, *known)));
  if (!dice.one_in(3)) return fixed_extent(count);
  return {{Halide::min(length, count), cat("Halide::min(", length.code, ", ", count, ")")},
          [=](const Case& call) { return std::min<int64_t>(length.in(call), count); }};
}

Exact in_order(const Exact& x, int axis, bool descends, int64_t count, bool gives_indices) {
  if (count > x.shape[axis]) throw Unsuitable();
  const Exact sorted = Lines(x, {axis}).map([&](Terms terms, const Sizes&) {
    std::stable_sort(terms.begin(), terms.end(), [&](const Term& a, const Term& b) {
      return descends ? outranks(a.value.only(), b.value.only())
                      : outranks(b.value.only(), a.value.only());
    });
    std::vector<Number> results;
    for (const Term& term : terms) results.push_back(gives_indices ? term.position : term.value);
    return results;
  });
  return {with(x.shape, axis, count), [&](const Sizes& i) { return sorted[i]; }};
}

void add_sort_of(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const bool is_topk = dice.one_in(2), descends = dice.one_in(2);
  const Extent length = extents_of(x)[axis], k = is_topk ? random_count(dice, length) : length;
  const int along = axis - (dice.one_in(2) ? x.rank() : 0);
  const Named<Tensor::Sorted> sorted =
      is_topk
          ? p.listing.declare(HEDDLE_WRITTEN((x, k, along, descends), x.topk(k, along, descends)))
          : p.listing.declare(HEDDLE_WRITTEN((x, along, descends), x.sort(along, descends)));
  for (const int which : some_of(dice, 2)) {
    const auto add = [&](const auto& definition) {
      p.add_along({axis}, Kind::sort, {x}, definition, [=](const Case& call) {
        return in_order(call[x], axis, descends, k.in(call), which == 1);
      });
    };
    if (which == 0) add(HEDDLE_WRITTEN((sorted), sorted.values));
    if (which == 1) add(HEDDLE_WRITTEN((sorted), sorted.indices));
  }
}

}  // namespace

void add_sort(Pipeline& p, Dice& dice, const Node& x, int axis) {
  if (!dice.one_in(5)) return add_sort_of(p, dice, x, axis);
  const int long_axis = dice.one_in(4) ? 0 : 1;
  add_sort_of(p, dice, long_rows(p, dice, x.type(), long_axis), long_axis);
}

}  // namespace heddle::test::pipelines
