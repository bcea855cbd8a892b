// Steps in which an element reads a fixed number of others, at places that no data decides.
#include "tests/properties/steps/steps.h"

namespace heddle::test::pipelines {
namespace {

using Halide::select;

struct Padding {
  Padding(Dice& dice, int axes) : mode(static_cast<PadMode>(dice.between(0, 3))), pads(2 * axes) {
    for (int& each : pads) each = dice.pick<int>({0, 0, 1, 1, 1, 2, 3, -1, 9});
    if (std::count(pads.begin(), pads.end(), 0) == 2 * axes) pads[0] = 1;
  }

  // The padded shape or, with a `sign` of -1, the unpadded one.
  Sizes resized(Sizes shape, int sign) const {
    for (size_t at = 0; at < pads.size(); ++at) shape[shape.size() - 1 - at / 2] += sign * pads[at];
    return shape;
  }

  void check(const Sizes& inner) const {
    for (size_t pair = 0; 2 * pair < pads.size(); ++pair) {
      const int before = pads[2 * pair], after = pads[2 * pair + 1];
      const int64_t size = inner[inner.size() - 1 - pair];
      const int least = mode == PadMode::reflect    ? std::max({before, after, 0}) + 1
                        : mode == PadMode::circular ? 1 - std::min(before, 0) - std::min(after, 0)
                        : mode == PadMode::constant ? 0
                                                    : 1;
      if (size < least || size + before + after < 0) throw Unsuitable();
    }
  }

  // Constant sizes that do not fit are refused at once, so no call gets to judge them.
  void check_constants(const Tensor& x, bool is_padded) const {
    Sizes shape;
    for (const Expr& size : x.shape()) shape.push_back(known_value(size).value_or(1000));
    check(is_padded ? resized(shape, -1) : shape);
  }

  // The element that a padded one reads, if any.
  std::optional<Sizes> source(Sizes i, const Sizes& inner) const {
    for (size_t pair = 0; 2 * pair < pads.size(); ++pair) {
      const int64_t size = inner[i.size() - 1 - pair], first = std::max(-pads[2 * pair], 0);
      const int64_t kept = size - first - std::max(-pads[2 * pair + 1], 0);
      int64_t& j = i[i.size() - 1 - pair];
      j -= pads[2 * pair];
      if (mode == PadMode::constant && (j < 0 || j >= size)) return std::nullopt;
      if (mode == PadMode::replicate) j = std::clamp<int64_t>(j, 0, size - 1);
      if (mode == PadMode::reflect) j = j < 0 ? -j : j >= size ? 2 * (size - 1) - j : j;
      if (mode == PadMode::circular) j = first + ((j - first) % kept + kept) % kept;
    }
    return i;
  }

  PadMode mode;
  std::vector<int> pads;
};

Pipeline::Reference cast_of(const Node& x, Type type) {
  return [=](const Case& call) {
    return Exact(call[x].shape,
                 [&](const Sizes& i) { return converted(type, x.type(), call[x][i]); });
  };
}

}  // namespace

void add_arithmetic(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Type type = x.type();
  const Node bias = p.data_input(dice, {extents_of(x)[axis]}, type);
  const std::string name = p.listing.next_name();
  const auto definition =
      HEDDLE_WRITTEN((name, x, bias, axis), compute(name, x.shape(), [&](const Index& i) {
                       return select(x(i) > 2, x(i) * bias(i[axis]), x(i) - bias(i[axis]));
                     }));
  p.add(Kind::pointwise, {x}, definition, [=](const Case& call) {
    return Exact(call[x].shape, [&](const Sizes& i) {
      const Number own = call[x][i], other = call[bias][{i[axis]}];
      return is_less(2, own) ? times(type, own, other) : minus(type, own, other);
    });
  });
}

// With any tensor so far that is like `x`, which joins branches.
void add_residual(Pipeline& p, Dice& dice, const Node& x, int /*axis*/) {
  std::vector<Node> alike;
  if (have_one_shape_and_type(p.inputs[0], x)) alike.push_back(p.inputs[0]);
  for (const Operation& operation : p.operations) {
    if (operation.kind != Kind::update && have_one_shape_and_type(operation.result, x))
      alike.push_back(operation.result);
  }
  const Node other = dice.pick(alike);
  const bool is_max = dice.one_in(3);
  const std::string name = p.listing.next_name();
  const auto definition =
      HEDDLE_WRITTEN((name, x, other, is_max), compute(name, x.shape(), [&](const Index& i) {
                       return is_max ? Halide::max(x(i) + 1, other(i)) : x(i) + other(i);
                     }));
  p.add(Kind::pointwise, {x, other}, definition, [=](const Case& call) {
    return Exact(call[x].shape, [&](const Sizes& i) {
      return is_max ? larger(plus(x.type(), call[x][i], 1), call[other][i])
                    : plus(x.type(), call[x][i], call[other][i]);
    });
  });
}

Node as_type(Pipeline& p, const Node& x, Type type) {
  if (x.type() == type) return x;
  return p.add(Kind::pointwise, {x}, HEDDLE_WRITTEN((x, type), x.to(type)), cast_of(x, type));
}

void add_cast(Pipeline& p, Dice& dice, const Node& x, int /*axis*/) {
  const Type type = random_type_of_any_width(dice);
  if (dice.one_in(3)) {
    p.add(Kind::pointwise, {x},
          HEDDLE_WRITTEN((x, type), map(x, [&](const Expr& v) { return cast(type, v); })),
          cast_of(x, type));
    return;
  }
  const std::string name = p.listing.next_name();
  const auto definition = HEDDLE_WRITTEN(
      (name, x, type), map(name, x, [&](const Expr& v) { return Halide::cast(type, v); }));
  p.add(Kind::pointwise, {x}, definition, cast_of(x, type));
}

void add_stored_copy(Pipeline& p, Dice& dice, const Node& x, int /*axis*/) {
  const auto reference = [=](const Case& call) { return call[x]; };
  if (dice.one_in(3)) {
    p.add(Kind::stored, {x},
          HEDDLE_WRITTEN((x), materialize(x.shape(), [&](const Index& i) { return x(i); })),
          reference);
    return;
  }
  const std::string name = p.listing.next_name();
  const auto definition =
      HEDDLE_WRITTEN((name, x), materialize(name, x.shape(), [&](const Index& i) { return x(i); }));
  p.add(Kind::stored, {x}, definition, reference);
}

// Each element less one that is, on each axis, at the same, the first, the last or the mirrored
// place, or in the other half.
void add_difference(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const std::vector<int> axes = random_axes(dice, x, axis);
  std::vector<int> places(x.rank());
  for (const int at : axes) places[at] = dice.between(1, 4);
  const std::string name = p.listing.next_name();
  const auto definition =
      HEDDLE_WRITTEN((name, x, places), compute(name, x.shape(), [&](const Index& i) {
                       Index other;
                       for (int at = 0; at < x.rank(); ++at) {
                         const Expr last = x.size(at) - 1, half = x.size(at) / 2;
                         const Expr across = select(i[at] < half, i[at] + half, i[at] - half);
                         other.push_back(Index{i[at], 0, last, last - i[at], across}[places[at]]);
                       }
                       return x(i) - x(other);
                     }));
  p.add_along(axes, Kind::gather, {x}, definition, [=](const Case& call) {
    const Exact& values = call[x];
    return Exact(values.shape, [&](const Sizes& i) {
      Sizes other;
      for (size_t at = 0; at < i.size(); ++at) {
        const int64_t last = values.shape[at] - 1, half = values.shape[at] / 2;
        const int64_t across = i[at] < half ? i[at] + half : i[at] - half;
        other.push_back(Sizes{i[at], 0, last, last - i[at], across}[places[at]]);
      }
      return minus(x.type(), values[i], values[other]);
    });
  });
}

// As in unpacking narrow weights, or in a butterfly.
void add_coordinate_bits(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Type type = x.type();
  const int shift = dice.pick<int>({1, 1, 2}), bits = dice.pick<int>({1, 1, 2, 3, 6});
  const std::string name = p.listing.next_name();
  if (dice.one_in(3)) {
    const bool is_inside = known_value(x.size(axis)).value_or(1) % 8 == 0;
    const auto definition = HEDDLE_WRITTEN(
        (name, x, axis, bits, type, is_inside), compute(name, x.shape(), [&](Index i) {
          i[axis] = i[axis] ^ bits;
          return is_inside ? x(i) : x.read_or(i, constant(type, 7));
        }));
    p.add_along({axis}, Kind::gather, {x}, definition, [=](const Case& call) {
      return Exact(call[x].shape, [&](const Sizes& i) {
        const int64_t j = i[axis] ^ bits;
        return j < call[x].shape[axis] ? call[x][with(i, axis, j)] : 7;
      });
    });
    return;
  }
  const Extent own = extents_of(x)[axis];
  const Extent longer({x.size(axis) * (1 << shift), cat(own.code, " * ", 1 << shift)}, nullptr);
  const auto shape = listed<Expr>(with(extents_of(x), axis, longer));
  const auto definition =
      HEDDLE_WRITTEN((name, x, shape, axis, shift, bits), compute(name, shape, [&](Index i) {
                       const Expr j = i[axis];
                       i[axis] = j >> shift;
                       return select((j & bits) == 0, x(i), x(i) + 1);
                     }));
  p.add(Kind::gather, {x}, definition, [=](const Case& call) {
    return Exact(with(call[x].shape, axis, own.in(call) << shift), [&](const Sizes& i) {
      const Number value = call[x][with(i, axis, i[axis] >> shift)];
      return (i[axis] & bits) == 0 ? value : plus(type, value, 1);
    });
  });
}

void add_pad(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Padding padding(dice, std::min(x.rank() - axis, 3));
  padding.check_constants(x, false);
  const auto pads = listed<Expr>(padding.pads);
  const PadMode mode = padding.mode;
  const int fill = mode == PadMode::constant ? 5 : 0;
  p.add(Kind::gather, {x}, HEDDLE_WRITTEN((x, pads, mode, fill), pad(x, pads, mode, fill)),
        [=](const Case& call) {
          padding.check(call[x].shape);
          return Exact(padding.resized(call[x].shape, 1), [&](const Sizes& i) {
            const std::optional<Sizes> from = padding.source(i, call[x].shape);
            return from ? call[x][*from] : fill;
          });
        });
}

void add_pad_backward(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Padding padding(dice, std::min(x.rank() - axis, 2));
  padding.check_constants(x, true);
  const auto pads = listed<Expr>(padding.pads);
  const PadMode mode = padding.mode;
  p.add(Kind::gather, {x}, HEDDLE_WRITTEN((x, pads, mode), pad_backward(x, pads, mode)),
        [=](const Case& call) {
          const Exact gradient(padding.resized(call[x].shape, -1));
          padding.check(gradient.shape);
          // The manual leaves open whether these sums start from a zero.
          std::vector<Total> sums(gradient.count(), Total(wide(x.type()), {-0.0L, 0.0L}));
          call[x].for_each([&](const Sizes& i) {
            if (const auto from = padding.source(i, gradient.shape))
              sums[gradient.position(*from)].take(call[x][i]);
          });
          return Exact(gradient.shape,
                       [&](const Sizes& i) { return sums[gradient.position(i)].result(); });
        });
}

void add_permutation(Pipeline& p, Dice& dice, const Node& x, int /*axis*/) {
  std::vector<int> axes = dice.permutation(x.rank());
  if (std::is_sorted(axes.begin(), axes.end())) std::reverse(axes.begin(), axes.end());
  const auto order = listed<int>(axes);
  p.add(Kind::gather, {x}, HEDDLE_WRITTEN((x, order), permute(x, order)), [=](const Case& call) {
    Sizes shape;
    for (const int from : order) shape.push_back(call[x].shape[from]);
    return Exact(shape, [&](const Sizes& i) {
      Sizes from(i.size());
      for (size_t at = 0; at < i.size(); ++at) from[order[at]] = i[at];
      return call[x][from];
    });
  });
}

void add_concat(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Extent added = p.random_extent(dice, most_beside(x));
  const Node more = p.data_input(dice, with(extents_of(x), axis, added), x.type());
  p.add(Kind::gather, {x}, HEDDLE_WRITTEN((x, more, axis), concat({x, more}, axis)),
        [=](const Case& call) {
          const int64_t own = call[x].shape[axis];
          return Exact(with(call[x].shape, axis, own + added.in(call)), [&](const Sizes& i) {
            return i[axis] < own ? call[x][i] : call[more][with(i, axis, i[axis] - own)];
          });
        });
}

}  // namespace heddle::test::pipelines
