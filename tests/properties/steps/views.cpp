// Tensor's methods that only move elements.
#include "tests/properties/steps/steps.h"
#include "tests/properties/steps/tuples.h"

namespace heddle::test::pipelines {
namespace {

int either_way(Dice& dice, int axis, int rank) {
  return dice.one_in(2) ? axis - rank : axis;
}

// The elements from `first` on, `step` apart.
Exact part_of(const Exact& x, int axis, int64_t first, int64_t count, int step = 1) {
  return {with(x.shape, axis, count),
          [&](const Sizes& i) { return x[with(i, axis, first + i[axis] * step)]; }};
}

Exact rolled(const Exact& x, int axis, int64_t shift) {
  return {x.shape, [&](const Sizes& i) {
            const int64_t size = x.shape[axis];
            return x[with(i, axis, ((i[axis] - shift % size) % size + size) % size)];
          }};
}

template <typename T>
std::vector<T> with_new(std::vector<T> all, int axis, const T& value) {
  all.insert(all.begin() + axis, value);
  return all;
}

Extent product_of(const Extent& a, const Extent& b) {
  return {{a * b, cat(a.code, " * ", b.code)},
          [=](const Case& call) { return a.in(call) * b.in(call); }};
}

Extent half_of(const Extent& size) {
  return {{size / 2, size.code + " / 2"}, [=](const Case& call) { return size.in(call) / 2; }};
}

// A constant, half the size, or a Scalar.
Extent random_offset(Pipeline& p, Dice& dice, const Extent& size) {
  const int form = dice.between(0, 5);
  if (form < 4) return fixed_extent(dice.pick<int>({0, 1, 1, 2, 3, 4, 8, 40, -1, -2, -8, -70}));
  if (form == 4) return half_of(size);
  const Named<Scalar> given = p.scalar(dice.one_in(3) ? i64 : i32);
  return {{given, given.code}, [=](const Case& call) { return call[given].values[0].integer(); }};
}

Extents reshaped(Dice& dice, Extents shape, int axis) {
  const int way = dice.between(0, 3);
  if (way == 0 && axis > 0)
    return without(with(shape, axis - 1, product_of(shape[axis - 1], shape[axis])), axis);
  if (way == 1) return {shape.rbegin(), shape.rend()};
  const int factor = dice.pick<int>({2, 2, 4, 3, 1});
  const Extent size = shape[axis];
  if (way == 2 && known_value(size).value_or(0) % factor == 0) {
    const Extent rest({size / factor, cat(size.code, " / ", factor)}, [=](const Case& call) {
      if (size.in(call) % factor != 0) throw Unsuitable();
      return size.in(call) / factor;
    });
    return with_new(with(shape, axis, rest), axis + dice.between(0, 1), fixed_extent(factor));
  }
  Extent all = shape[0];
  for (size_t other = 1; other < shape.size(); ++other) all = product_of(all, shape[other]);
  return {all};
}

void add_split(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Extent size = extents_of(x)[axis];
  const int along = either_way(dice, axis, x.rank());
  const auto known = static_cast<int>(known_value(size).value_or(0));
  const int each = known / dice.between(2, 3) + 1;
  const bool is_even = dice.one_in(2) && known > 0;
  const Extent first = is_even ? fixed_extent(each) : half_of(size);
  const Results parts =
      is_even ? p.listing.declare(HEDDLE_WRITTEN((x, each, along), x.split(each, along)))
              : p.listing.declare(
                    HEDDLE_WRITTEN((x, size, first, along), x.split({first, size - first}, along)));
  const int count = is_even ? (known + each - 1) / each : 2;
  for (const int which : some_of(dice, count)) {
    add_result(p, Kind::gather, {x}, parts, which, [=](const Case& call) {
      const int64_t start = which * first.in(call);
      return part_of(call[x], axis, start,
                     which + 1 < count ? first.in(call) : size.in(call) - start);
    });
  }
}

}  // namespace

void add_reshape(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Extents shape = reshaped(dice, extents_of(x), axis);
  const int free = dice.one_in(2) ? dice.between(0, shape.size() - 1) : -1;
  // Beside a size of 0, a -1 could be anything.
  const auto is_empty = [](const Expr& size) { return known_value(size) == 0; };
  if (free >= 0 && std::any_of(x.shape().begin(), x.shape().end(), is_empty)) throw Unsuitable();
  const auto sizes = listed<Expr>(free < 0 ? shape : with(shape, free, fixed_extent(-1)));
  p.add(Kind::gather, {x}, HEDDLE_WRITTEN((x, sizes), x.reshape(sizes)), [=](const Case& call) {
    Exact y = call[x];
    y.shape.clear();
    for (const Extent& size : shape) y.shape.push_back(size.in(call));
    if (free >= 0 && Exact(without(y.shape, free)).count() == 0) throw Unsuitable();
    return y;
  });
}

void add_slice(Pipeline& p, Dice& dice, const Node& x, int axis) {
  if (dice.one_in(3)) return add_split(p, dice, x, axis);
  const Extent size = extents_of(x)[axis], start = random_offset(p, dice, size);
  const Extent end = dice.one_in(2) ? random_offset(p, dice, size) : fixed_extent(INT32_MAX);
  const int step = dice.pick<int>({1, 1, 1, 2, 3}), along = either_way(dice, axis, x.rank());
  p.add(Kind::gather, {x},
        HEDDLE_WRITTEN((x, along, start, end, step), x.slice(along, start, end, step)),
        [=](const Case& call) {
          const auto inside = [whole = size.in(call)](int64_t bound) {
            return std::clamp<int64_t>(bound < 0 ? bound + whole : bound, 0, whole);
          };
          const int64_t first = inside(start.in(call));
          const int64_t span = std::max<int64_t>(inside(end.in(call)) - first, 0);
          return part_of(call[x], axis, first, (span + step - 1) / step, step);
        });
}

// Those that keep the shape, and so may run in place. Some are then combined with `x`, as in a
// rotary embedding.
void add_rotation(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const int way = dice.between(0, 3), along = either_way(dice, axis, x.rank());
  const Extent size = extents_of(x)[axis], half = half_of(size);
  std::optional<Node> y;
  if (way == 0) {
    const std::vector<int> flipped = random_axes(dice, x, axis), axes = as_given(dice, x, flipped);
    y = p.add_along(flipped, Kind::gather, {x}, HEDDLE_WRITTEN((x, axes), x.flip(axes)),
                    [=](const Case& call) {
                      return Exact(call[x].shape, [&](Sizes i) {
                        for (const int each : flipped) i[each] = call[x].shape[each] - 1 - i[each];
                        return call[x][i];
                      });
                    });
  } else if (way < 3) {
    const Extent shift = random_offset(p, dice, size);
    y = p.add_along({axis}, Kind::gather, {x},
                    HEDDLE_WRITTEN((x, shift, along), x.roll(shift, along)),
                    [=](const Case& call) { return rolled(call[x], axis, shift.in(call)); });
  } else {
    y = p.add_along({axis}, Kind::gather, {x},
                    HEDDLE_WRITTEN((x, half, along),
                                   concat({x.slice(along, half), x.slice(along, 0, half)}, along)),
                    [=](const Case& call) { return rolled(call[x], axis, -half.in(call)); });
  }
  if (dice.one_in(2)) add_operator_of(p, dice, x, *y);
}

void add_new_axis(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const int place = axis + dice.between(0, 1), along = either_way(dice, place, x.rank() + 1);
  if (x.rank() > 5) throw Unsuitable();
  if (dice.one_in(2)) {
    const Type type = dice.one_in(2) ? random_type_of_any_width(dice) : x.type();
    const Node other = p.data_input(dice, extents_of(x), type);
    const Type common = promoted(x.type(), type);
    const Node stacked = p.add(
        Kind::gather, {x}, HEDDLE_WRITTEN((x, other, along), Tensor::stack({x, other, x}, along)),
        [=](const Case& call) {
          return Exact(with_new<int64_t>(call[x].shape, place, 3), [&](const Sizes& i) {
            return call[i[place] == 1 ? other : x][without(i, place)];
          });
        });
    return expect_type(stacked, common);
  }
  const Node y = p.add(Kind::gather, {x}, HEDDLE_WRITTEN((x, along), x.unsqueeze(along)),
                       [=](const Case& call) {
                         Exact same = call[x];
                         same.shape = with_new<int64_t>(same.shape, place, 1);
                         return same;
                       });
  if (!dice.all_but_one_in(3)) return;
  // A Size must be that of an input's axis.
  const Extent count =
      dice.one_in(3) ? extents_of(p.inputs[0])[0] : fixed_extent(dice.between(2, 9));
  const bool adds_axis = dice.one_in(4);
  Extents shape =
      with(dice.one_in(2) ? extents_of(y) : Extents(y.rank(), fixed_extent(-1)), place, count);
  if (adds_axis) shape.insert(shape.begin(), fixed_extent(2));
  const auto sizes = listed<Expr>(shape);
  p.add(Kind::gather, {y}, HEDDLE_WRITTEN((y, sizes), y.expand(sizes)), [=](const Case& call) {
    const Sizes wider = with(call[y].shape, place, count.in(call));
    return Exact(adds_axis ? with_new<int64_t>(wider, 0, 2) : wider,
                 [&](const Sizes& i) { return call[y][without(i, 0, adds_axis ? 1 : 0)]; });
  });
}

}  // namespace heddle::test::pipelines
