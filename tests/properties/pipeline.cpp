#include "tests/properties/pipeline.h"

#include "runtime/text.h"

namespace heddle::test {
namespace {

int random_size(Dice& dice) {
  if (dice.one_in(40)) return 0;
  if (dice.one_in(12)) return dice.pick<int>({255, 256, 257, 1000, 1024, 4100});
  return dice.one_in(2) ? dice.between(1, 9)
                        : dice.pick<int>({8, 15, 16, 24, 31, 32, 33, 40, 64, 65});
}

Type random_float(Dice& dice) {
  return dice.pick<Type>({bf16, bf16, f16, f32});
}

Reducer reducer_of(Total::Kind kind) {
  return kind == Total::sum ? Reducer::sum() : kind == Total::max ? Reducer::max() : Reducer::min();
}

// The position that output `at` reads, or -1 for the constant.
int64_t padded_source(int64_t at, int64_t size, int before, int after, PadMode mode) {
  const int64_t j = at - before;
  const int64_t first = std::max(-before, 0), kept = size - first - std::max(-after, 0);
  switch (mode) {
    case PadMode::constant: return j >= 0 && j < size ? j : -1;
    case PadMode::replicate: return std::clamp<int64_t>(j, 0, size - 1);
    case PadMode::reflect: return j < 0 ? -j : j >= size ? 2 * (size - 1) - j : j;
    default: return first + ((j - first) % kept + kept) % kept;
  }
}

}  // namespace

Exact Case::input(const Sizes& shape, int64_t least, int64_t most) {
  // Some calls have one value in most places: a hot row, or a mask that is nearly all on or off.
  const bool is_skewed = dice.one_in(4) && least <= most;
  const int common = is_skewed ? dice.between(least, most) : 0;
  const Exact drawn(shape, [&](const Sizes&) {
    if (least > most) throw Unsuitable();
    return is_skewed && !dice.one_in(16) ? common : dice.between(least, most);
  });
  if (shape.size() < 2 || !dice.one_in(8)) return inputs.emplace_back(drawn);
  // These may be given with a stride of 0.
  const int axis = dice.between(0, shape.size() - 1);
  return inputs.emplace_back(shape, [&](const Sizes& i) { return drawn[with(i, axis, 0)]; });
}

int64_t Case::size(const Expr& extent) {
  return known_value(extent) ? *known_value(extent) : random_size(dice);
}

Pipeline::Pipeline(Dice& dice) : dice_(dice), is_symbolic_(dice.one_in(2)) {
  Shape shape;
  for (int axis = dice.pick<int>({1, 2, 2, 2, 3, 3, 4}); axis > 0; --axis)
    shape.push_back(random_extent(cat("s", axis).c_str()));
  const Tensor x = input(shape, random_float(dice));
  then(x, "x", [shape](const Exact&, Case& call) {
    Sizes sizes;
    for (const Expr& extent : shape) sizes.push_back(call.size(extent));
    return call.input(sizes);
  });
  const std::vector steps{
      &Pipeline::add_arithmetic,    &Pipeline::add_pad,       &Pipeline::add_pad,
      &Pipeline::add_rearrangement, &Pipeline::add_mask,      &Pipeline::add_scan,
      &Pipeline::add_reduction,     &Pipeline::add_reduction, &Pipeline::add_selection,
      &Pipeline::add_scatter,       &Pipeline::add_difference};
  for (int left = dice.between(1, 4); left > 0 && output().rank() > 0; --left) {
    const Tensor last = output();
    const auto step = dice.pick(steps);
    (this->*step)(last, dice.between(0, last.rank() - 1));
  }
}

Case Pipeline::draw_case(Dice& dice) const {
  Case call{dice};
  for (const Reference& reference : references_) call.want = reference(call.want, call);
  return call;
}

std::vector<Argument> Pipeline::arguments(bool is_in_place) const {
  std::vector<Argument> all(inputs.begin(), inputs.end());
  if (is_in_place) {
    all[0] = in_place(inputs[0], output());
  } else {
    all.emplace_back("out", output());
  }
  return all;
}

bool Pipeline::keeps_shape_and_type() const {
  const Shape &first = inputs[0].shape(), &last = output().shape();
  const auto is_same = [](const Expr& a, const Expr& b) { return cat(a) == cat(b); };
  return inputs[0].type() == output().type() &&
         std::equal(first.begin(), first.end(), last.begin(), last.end(), is_same);
}

Tensor Pipeline::input(const Shape& shape, Type type) {
  const Layout layout = dice_.one_in(4) ? dice_.permutation(shape.size()) : Layout();
  return inputs.emplace_back(placeholder(cat("in", inputs.size()), shape, type, layout));
}

Expr Pipeline::random_extent(const char* name) {
  if (is_symbolic_ && !dice_.one_in(3)) return Size(cat(name, "_", inputs.size()));
  return random_size(dice_);
}

void Pipeline::then(const Tensor& result, const std::string& what, const Reference& reference) {
  text += cat(text.empty() ? "" : " -> ", what, " ", type_name(result.type()), "[",
              join(result.shape(), ",",
                   [](const Expr& e) { return known_value(e) ? cat(*known_value(e)) : "?"; }),
              "]");
  stages.push_back(result);
  references_.emplace_back([reference, type = result.type()](const Exact& x, Case& call) {
    Exact y = reference(x, call);
    y.round_to(type);
    return y;
  });
}

void Pipeline::add_arithmetic(const Tensor& x, int axis) {
  const Tensor bias = input({x.size(axis)}, x.type());
  const Type type = random_float(dice_);
  const auto element = [&](const Index& i) {
    return Halide::cast(type, Halide::select(x(i) > 2, x(i) * bias(i[axis]), x(i) - bias(i[axis])));
  };
  then(compute("mixed", x.shape(), element), cat("arithmetic along ", axis),
       [axis, own = x.type()](const Exact& x, Case& call) {
         const Exact bias = call.input({x.shape[axis]}, -2, 2);
         Exact y(x.shape, [&](const Sizes& i) {
           return x[i] > 2 ? x[i] * bias[{i[axis]}] : x[i] - bias[{i[axis]}];
         });
         y.round_to(own);
         return y;
       });
}

// Each element less one that is, on each axis, at the same, the first, the last or the mirrored
// place.
void Pipeline::add_difference(const Tensor& x, int axis) {
  std::vector<int> places(x.rank());
  for (int at = 0; at < x.rank(); ++at) places[at] = dice_.between(at == axis ? 1 : 0, 3);
  const auto other = [places](auto i, const auto& shape) {
    for (size_t at = 0; at < i.size(); ++at) {
      if (places[at] == 1) i[at] = 0;
      if (places[at] == 2) i[at] = shape[at] - 1;
      if (places[at] == 3) i[at] = shape[at] - 1 - i[at];
    }
    return i;
  };
  then(compute("difference", x.shape(),
               [&](const Index& i) { return x(i) - x(other(i, x.shape())); }),
       "less the element at " + join(places, ","), [other](const Exact& x, Case&) {
         return Exact(x.shape, [&](const Sizes& i) { return x[i] - x[other(i, x.shape)]; });
       });
}

void Pipeline::add_pad(const Tensor& x, int axis) {
  const auto mode = static_cast<PadMode>(dice_.between(0, 3));
  const bool is_backward = dice_.one_in(4);
  std::vector<int> pads(2 * (x.rank() - axis));
  for (int& each : pads) each = dice_.pick<int>({0, 0, 1, 1, 1, 2, 3, -1, 9});
  const std::vector<Expr> given(pads.begin(), pads.end());
  const auto reference = [=](const Exact& x, Case&) {
    const auto pad_of = [&](size_t at, int side) {
      return pads[2 * (x.shape.size() - 1 - at) + side];
    };
    Sizes inner = x.shape, outer = x.shape;
    for (size_t at = axis; at < inner.size(); ++at) {
      const int before = pad_of(at, 0), after = pad_of(at, 1);
      (is_backward ? inner[at] : outer[at]) += (is_backward ? -1 : 1) * (before + after);
      const int64_t least = mode == PadMode::reflect    ? std::max({before, after, 0}) + 1
                            : mode == PadMode::constant ? 0
                                                        : 1;
      if (inner[at] < least ||
          (mode == PadMode::circular && inner[at] + std::min(before, 0) + std::min(after, 0) < 1))
        throw Unsuitable();
    }
    Exact padded(outer), gradient(inner);
    std::vector<Total> sums(gradient.values.size(), Total(Total::sum));
    padded.for_each([&](const Sizes& i) {
      Sizes from = i;
      for (size_t at = axis; at < i.size(); ++at)
        from[at] = padded_source(i[at], inner[at], pad_of(at, 0), pad_of(at, 1), mode);
      const bool is_outside = std::count(from.begin(), from.end(), -1) > 0;
      if (!is_backward) padded[i] = is_outside ? 5 : x[from];
      if (is_backward && !is_outside) sums[gradient.position(from)].take(x[i]);
    });
    for (size_t at = 0; at < sums.size(); ++at) gradient.values[at] = sums[at].value;
    return is_backward ? gradient : padded;
  };
  then(is_backward ? pad_backward(x, given, mode)
                   : pad(x, given, mode, mode == PadMode::constant ? 5 : 0),
       cat(is_backward ? "pad_backward " : "pad ", join(pads, ","), " mode ",
           static_cast<int>(mode)),
       reference);
}

void Pipeline::add_rearrangement(const Tensor& x, int axis) {
  if (dice_.one_in(3)) {
    Shape shape = x.shape();
    const Expr extent = shape[axis] = random_extent("more");
    then(concat({x, input(shape, x.type())}, axis), cat("concat ", axis),
         [=](const Exact& x, Case& call) {
           const int64_t own = x.shape[axis];
           const Exact more = call.input(with(x.shape, axis, call.size(extent)));
           return Exact(with(x.shape, axis, own + more.shape[axis]), [&](const Sizes& i) {
             return i[axis] < own ? x[i] : more[with(i, axis, i[axis] - own)];
           });
         });
    return;
  }
  const std::vector<int> order = dice_.permutation(x.rank());
  then(permute(x, order), "permute " + join(order, ","), [order](const Exact& x, Case&) {
    Sizes shape;
    for (const int from : order) shape.push_back(x.shape[from]);
    return Exact(shape, [&](const Sizes& i) {
      Sizes from(i.size());
      for (size_t at = 0; at < i.size(); ++at) from[order[at]] = i[at];
      return x[from];
    });
  });
}

void Pipeline::add_mask(const Tensor& x, int axis) {
  const bool broadcasts = dice_.one_in(3);
  Shape shape = x.shape();
  if (broadcasts) shape[axis] = 1;
  const Tensor mask = input(shape, dice_.one_in(3) ? u8 : boolean);
  const auto draw_mask = [=](const Exact& x, Case& call) {
    return call.input(broadcasts ? with(x.shape, axis, 1) : x.shape, 0, 1);
  };
  const std::string note = broadcasts ? cat(" broadcast on ", axis) : "";
  const int kind = dice_.between(0, 2);
  if (kind == 0) {
    then(masked_fill(x, mask, 3), "masked_fill" + note, [=](const Exact& x, Case& call) {
      const Exact on = draw_mask(x, call);
      return Exact(x.shape, [&](const Sizes& i) { return on[i] != 0 ? 3 : x[i]; });
    });
  } else if (kind == 1) {
    const Tensor source = input({Size(cat("room", inputs.size()))}, x.type());
    then(masked_scatter(x, mask, source), "masked_scatter" + note, [=](const Exact& x, Case& call) {
      const Exact on = draw_mask(x, call);
      int64_t needed = 0, next = 0;
      x.for_each([&](const Sizes& i) { needed += on[i] != 0 ? 1 : 0; });
      const Exact given = call.input({needed + call.dice.between(0, 2)});
      return Exact(x.shape,
                   [&](const Sizes& i) { return on[i] != 0 ? given.values[next++] : x[i]; });
    });
  } else {
    const Selection selection = masked_select(x, mask);
    const auto element = [&](const Expr& k) {
      return Halide::select(k < selection.count(), selection.values(k), constant(x.type(), 0));
    };
    then(compute("selected", selection.values.shape(), element), "masked_select" + note,
         [=](const Exact& x, Case& call) {
           const Exact on = draw_mask(x, call);
           Exact y({static_cast<int64_t>(x.values.size())});
           size_t next = 0;
           x.for_each([&](const Sizes& i) {
             if (on[i] != 0) y.values[next++] = x[i];
           });
           return y;
         });
  }
}

void Pipeline::add_scan(const Tensor& x, int axis) {
  const auto kind = dice_.pick<Total::Kind>({Total::sum, Total::sum, Total::max, Total::min});
  const bool is_whole = dice_.one_in(4), is_exclusive = dice_.one_in(3);
  const ScanKind how = is_exclusive ? ScanKind::exclusive : ScanKind::inclusive;
  then(
      is_whole ? scan_all("running", x, reducer_of(kind), how)
               : scan("running", x, axis, reducer_of(kind), how),
      cat(is_exclusive ? "exclusive " : "", "scan ", kind, " along ", is_whole ? "all" : cat(axis)),
      [=](const Exact& x, Case&) {
        std::vector<Total> totals(x.values.size(), Total(kind));
        return Exact(x.shape, [&](const Sizes& i) {
          Total& total = totals[is_whole ? 0 : x.position(with(i, axis, 0))];
          const double before = total.value;
          total.take(x[i]);
          return is_exclusive ? before : total.value;
        });
      });
}

void Pipeline::add_reduction(const Tensor& x, int axis) {
  const auto kind = dice_.pick<Total::Kind>({Total::sum, Total::sum, Total::max, Total::min});
  const auto reduced = [=](const Exact& x, Case&) {
    return Exact(without(x.shape, axis), [&](Sizes i) {
      Total total(kind);
      i.insert(i.begin() + axis, 0);
      for (; i[axis] < x.shape[axis]; ++i[axis]) total.take(x[i]);
      return total.value;
    });
  };
  const Tensor total = reduce("total", x, axis, reducer_of(kind));
  if (dice_.one_in(2)) return then(total, cat("reduce ", kind, " along ", axis), reduced);
  stages.push_back(total);
  const auto element = [&](Index i) {
    const Expr own = Halide::cast(f32, x(i));
    i.erase(i.begin() + axis);
    return own - Halide::cast(f32, total(i));
  };
  then(compute("centred", x.shape(), element), cat("less its reduce ", kind, " along ", axis),
       [=](const Exact& x, Case& call) {
         const Exact totals = reduced(x, call);
         return Exact(x.shape, [&](const Sizes& i) { return x[i] - totals[without(i, axis)]; });
       });
}

void Pipeline::add_selection(const Tensor& x, int axis) {
  const Expr count = random_extent("picks");
  const Tensor index = input({count}, dice_.one_in(2) ? i32 : i64);
  then(index_select(x, axis, index), cat("index_select ", axis), [=](const Exact& x, Case& call) {
    const Exact picks = call.input({call.size(count)}, 0, x.shape[axis] - 1);
    return Exact(with(x.shape, axis, picks.shape[0]), [&](const Sizes& i) {
      return x[with(i, axis, static_cast<int64_t>(picks[{i[axis]}]))];
    });
  });
}

// The chain so far is the source, or else the tensor that is added into.
void Pipeline::add_scatter(const Tensor& x, int axis) {
  enum Kind { kIndexAdd, kScatterAdd, kScatter, kScatterMax };
  const auto kind = dice_.pick<Kind>({kIndexAdd, kIndexAdd, kScatterAdd, kScatter, kScatterMax});
  const auto sum =
      static_cast<Sum>(kind > kScatterAdd ? 0 : dice_.between(0, x.type() == bf16 ? 2 : 1));
  const bool is_source = dice_.one_in(2);
  Shape shape = x.shape();
  const Expr extent = shape[axis] = random_extent("other");
  const Tensor other = input(shape, x.type());
  const Tensor &into = is_source ? other : x, &source = is_source ? x : other;
  const Tensor index = input(kind == kIndexAdd ? Shape{source.size(axis)} : source.shape(),
                             dice_.one_in(2) ? i32 : i64);
  const auto reference = [=](const Exact& x, Case& call) {
    const Exact other = call.input(with(x.shape, axis, call.size(extent)));
    Exact y = is_source ? other : x;
    const Exact& terms = is_source ? x : other;
    const Exact to = call.input(kind == kIndexAdd ? Sizes{terms.shape[axis]} : terms.shape, 0,
                                y.shape[axis] - 1);
    std::vector<Total> totals(y.values.size(), Total(kind == kScatterMax ? Total::max : Total::sum,
                                                     sum == Sum::bf16_atomic ? 256 : 1 << 24));
    for (size_t at = 0; at < totals.size(); ++at) totals[at].take(y.values[at]);
    terms.for_each([&](const Sizes& i) {
      const size_t at = y.position(
          with(i, axis, static_cast<int64_t>(to[kind == kIndexAdd ? Sizes{i[axis]} : i])));
      if (kind != kScatter) totals[at].take(terms[i]);
      y.values[at] = kind == kScatter ? terms[i] : totals[at].value;
    });
    return y;
  };
  then(kind == kIndexAdd     ? index_add(into, axis, index, source, 1, sum)
       : kind == kScatterAdd ? scatter_add(into, axis, index, source, sum)
       : kind == kScatter    ? scatter(into, axis, index, source)
                             : scatter_reduce(into, axis, index, source, Reduce::amax),
       cat("scatter ", kind, " sum ", static_cast<int>(sum), " along ", axis,
           is_source ? " from it" : " into it"),
       reference);
}

}  // namespace heddle::test
