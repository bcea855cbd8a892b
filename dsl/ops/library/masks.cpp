#include <heddle/math.h>
#include <heddle/ops.h>
#include <heddle/scan.h>

#include "dsl/ops/library/operands.h"

namespace heddle {
namespace {

// A shorter row costs more in ranks, at 4 bytes each, than it saves.
constexpr int kShortestWholeRow = 32;

Index broadcast_index(const Tensor& tensor, const Index& index) {
  Index own(index.end() - tensor.rank(), index.end());
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (known_value(tensor.size(axis)) == 1) own[axis] = 0;
  }
  return own;
}

// `x` and a mask, broadcast against each other.
class Masked {
 public:
  Masked(const char* name, const Tensor& x, const Tensor& mask) : x_(x), mask_(mask) {
    if (mask.type() != boolean && mask.type() != u8) {
      refuse(name, ": ", mask.name(), " must have dtype bool or u8, not ", type_name(mask.type()));
    }
    const int rank = std::max(x.rank(), mask.rank());
    for (int axis = -rank; axis < 0; ++axis) {
      const Expr a = -axis <= x.rank() ? x.size(axis) : 1;
      const Expr b = -axis <= mask.rank() ? mask.size(axis) : 1;
      shape.push_back(known_value(a) == 1 ? b : a);
      if (known_value(a) == 1 || known_value(b) == 1) continue;
      requirements.push_back({a == b,
                              cat(name, ": ", mask.name(), " has size {} on axis ", axis,
                                  ", which does not broadcast with the {} of ", x.name()),
                              {b, a}});
    }
    if (x.rank() == rank) layout = x.layout();
  }

  Expr value(const Index& i) const { return x_(broadcast_index(x_, i)); }
  Expr is_set(const Index& i) const {
    return Halide::cast(boolean, mask_(broadcast_index(mask_, i)));
  }

  // The first axes along which the mask varies, if what follows them makes a long enough row.
  int row_axes() const {
    const int rank = static_cast<int>(shape.size());
    int axes = rank;
    while (axes > 0 &&
           (rank - axes >= mask_.rank() || known_value(mask_.size(axes - 1 - rank)) == 1))
      --axes;
    const auto length = known_value(element_count({shape.begin() + axes, shape.end()}));
    return length.value_or(kShortestWholeRow) >= kShortestWholeRow ? axes : rank;
  }

  Shape shape;
  Layout layout;
  std::vector<Requirement> requirements;

 private:
  Tensor x_, mask_;
};

// Numbers the true places in row-major order, scanning once for each row that the mask takes whole.
class Ranks {
 public:
  explicit Ranks(const Masked& masked)
      : shape_(masked.shape),
        row_axes_(masked.row_axes()),
        type_(element_count(shape_).type()),
        ranks_(scan_all("ranks", ones(masked), Reducer::sum(), ScanKind::exclusive)),
        rows_(scan_total("true_places", ranks_)) {}

  Expr of(const Index& i) const {
    Expr rank = Halide::cast(type_, ranks_(Index(i.begin(), i.begin() + row_axes_)));
    for (size_t axis = row_axes_; axis < i.size(); ++axis) rank = rank * shape_[axis] + i[axis];
    return rank;
  }

  Expr count() const {
    return Halide::cast(i64, rows_()) * element_count({shape_.begin() + row_axes_, shape_.end()});
  }

 private:
  Tensor ones(const Masked& masked) const {
    const Shape rows(shape_.begin(), shape_.begin() + row_axes_);
    const auto one = [&](Index i) {
      i.resize(shape_.size(), 0);
      return Halide::cast(element_count(rows).type(), masked.is_set(i));
    };
    return compute("ones", rows, one, {}, masked.requirements);
  }

  Shape shape_;
  int row_axes_;
  Type type_;
  Tensor ranks_, rows_;
};

Tensor selected(const std::string& name, const Masked& masked, const Ranks& ranks, const Expr& size,
                const Expr& fill) {
  const auto entry = [&](const Index& i) {
    return Placed{masked.is_set(i), {ranks.of(i)}, masked.value(i)};
  };
  return place(name, {size}, masked.shape, entry, fill);
}

}  // namespace

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Expr& value) {
  const Masked masked("masked_fill", x, mask);
  const auto element = [&](const Index& i) {
    return Halide::select(masked.is_set(i), heddle::cast(x.type(), value), masked.value(i));
  };
  return compute("masked_fill", masked.shape, element, masked.layout, masked.requirements);
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, double value) {
  return masked_fill(x, mask, constant(x.type(), value));
}

Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source) {
  ops::check_same_type("masked_scatter", x, source);
  const Masked masked("masked_scatter", x, mask);
  const Ranks ranks(masked);
  const Expr available = element_count(source.shape());
  const bool takes_rows = masked.row_axes() < static_cast<int>(masked.shape.size());
  const auto element = [&](const Index& i) {
    // The same for every element, so a short source changes nothing.
    const Expr is_enough =
        check_data(ranks.count() <= available,
                   cat("masked_scatter: ", source.name(), " has {} elements, but ", mask.name(),
                       " has {} true places"),
                   {available, ranks.count()});
    const Expr taken = source(unravel(ranks.of(i), source.shape()));
    if (takes_rows) return if_then_else(masked.is_set(i) && is_enough, taken, masked.value(i));
    // No load waits for the count, so the scan can take one pass. Mixed vectors of x are quicker to
    // load whole than lane by lane.
    const Expr loaded =
        if_then_else(masked.is_set(i) && ranks.of(i) < available, taken, constant(x.type(), 0));
    return Halide::select(masked.is_set(i) && is_enough, loaded, masked.value(i));
  };
  return compute("masked_scatter", masked.shape, element, masked.layout, masked.requirements);
}

Selection masked_select(const Tensor& x, const Tensor& mask, const Expr& capacity) {
  const Masked masked("masked_select", x, mask);
  const Ranks ranks(masked);
  const Expr size = capacity.defined() ? capacity : element_count(masked.shape);
  const Tensor count = compute("count", {}, [&] {
    const Expr fits = check_data(
        ranks.count() <= size,
        cat("masked_select: ", mask.name(), " has {} true places, but the capacity is {}"),
        {ranks.count(), size});
    return Halide::select(fits, ranks.count(), Halide::cast(i64, size));
  });
  return {selected("masked_select", masked, ranks, size, {}), count};
}

MaskedScatterGradients masked_scatter_backward(const Tensor& grad, const Tensor& mask,
                                               const Expr& source_size) {
  const Masked masked("masked_scatter_backward", grad, mask);
  const Ranks ranks(masked);
  const Expr zero = constant(grad.type(), 0);
  const auto outside_mask = [&](const Index& i) {
    const Expr fits = check_data(
        ranks.count() <= source_size,
        cat("masked_scatter_backward: source_size is {}, but ", mask.name(), " has {} true places"),
        {source_size, ranks.count()});
    return Halide::select(masked.is_set(i) && fits, zero, masked.value(i));
  };
  return {compute("grad_x", masked.shape, outside_mask, masked.layout, masked.requirements),
          selected("grad_source", masked, ranks, source_size, zero)};
}

}  // namespace heddle
