// Reductions of a tensor over any of its axes.
#include <heddle/algebra.h>
#include <heddle/scan.h>

#include "dsl/graph/node.h"
#include "dsl/ir/host_values.h"
#include "dsl/ops/algebra/axes.h"
#include "dsl/ops/algebra/operands.h"
#include "dsl/ops/gradients/custom_gradient.h"
#include "dsl/support/picked.h"

namespace heddle {

using namespace algebra;

namespace {

// Its result goes through `finish`, which spares a stage.
Reducer finished(Reducer reducer, const std::function<Expr(const Expr&)>& finish) {
  reducer.result = [result = reducer.result, finish](const Reducer::State& state) {
    return finish(result(state));
  };
  return reducer;
}

// A tensor as lines, each of which is reduced to one value.
class Lines {
 public:
  /// A term from an element and the index of its line.
  using Term = std::function<Expr(const Expr&, const Index&)>;

  /// Unless positions count, the terms are taken in the order in which they lie in memory.
  Lines(const char* name, const Tensor& x, const Tensor::Axes& axes, bool has_positions = false)
      : name_(name), x_(x), over_(checked_axes(name, x, axes)) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!is_reduced(axis)) kept_.push_back(axis);
    }
    std::vector<int> in_memory;
    for (const int axis : x.layout()) {
      const auto kept = std::find(kept_.begin(), kept_.end(), axis);
      if (kept == kept_.end()) in_memory.push_back(axis);
      if (kept != kept_.end()) layout_.push_back(static_cast<int>(kept - kept_.begin()));
    }
    if (!has_positions) over_ = std::move(in_memory);
  }

  Expr count() const { return ir::product(picked(x_.shape(), over_)); }
  Index line_of(const Index& element) const { return picked(element, kept_); }

  void need_floats() const {
    if (!x_.type().is_float())
      refuse(name_, ": ", x_.name(), " must be a float, not ", type_name(x_.type()));
  }

  void need_terms() {
    fits_.push_back({count() > 0, cat(name_, ": ", x_.name(), " is empty along the reduced axes")});
  }

  Tensor reduced(const char* part, const Reducer& reducer, const Term& term) const {
    const Shape shape = picked(x_.shape(), kept_);
    const auto terms = [&](const Index& i) {
      Index element(x_.rank());
      for (size_t k = 0; k < element.size(); ++k)
        element[k < kept_.size() ? kept_[k] : over_[k - kept_.size()]] = i[k];
      return Values{term(x_(element), line_of(element))};
    };
    return detail::unnamed(graph::reduce_all(
        graph::make_output(cat(name_, part), shape, layout_, fits_), shape,
        over_.empty() ? Shape{1} : picked(x_.shape(), over_), TupleReducer::of(reducer), terms)[0]);
  }

  Tensor reduced(const char* part, const Reducer& reducer, Type type) const {
    return reduced(part, reducer, [&](const Expr& v, const Index&) { return cast(type, v); });
  }

  /// A value for each line, with the reduced axes left in as ones if `keepdim`.
  Tensor results(bool keepdim, const std::function<Expr(const Index& line)>& value) const {
    if (!keepdim) return detail::unnamed(compute(name_, line_of(x_.shape()), value, layout_));
    Shape shape = x_.shape();
    for (const int axis : over_) shape[axis] = 1;
    return detail::unnamed(
        compute(name_, shape, [&](const Index& i) { return value(line_of(i)); }, x_.layout()));
  }

  Tensor results(bool keepdim, const Tensor& values) const {
    return keepdim ? results(true, [&](const Index& line) { return values(line); }) : values;
  }

 private:
  bool is_reduced(int axis) const { return std::count(over_.begin(), over_.end(), axis) > 0; }

  const char* name_;
  Tensor x_;
  std::vector<int> over_, kept_;
  Layout layout_;
  std::vector<Requirement> fits_;
};

Reducer mean_of(const Expr& count, Type result) {
  return finished(Reducer::sum(),
                  [=](const Expr& sum) { return cast(result, sum / cast(sum.type(), count)); });
}

Tensor extreme(const char* name, const Tensor& x, const Tensor::Axes& axes, bool keepdim,
               const Reducer& reducer) {
  Lines lines(name, x, axes);
  lines.need_terms();
  return lines.results(keepdim, lines.reduced("", reducer, x.type()));
}

Tensor place_of_extreme(const char* name, const Tensor& x, const Tensor::Axes& axes, bool keepdim,
                        bool is_least) {
  Lines lines(name, x, axes, true);
  lines.need_terms();
  const auto term = [&](const Expr& v, const Index&) {
    if (!is_least) return v;
    return v.type().is_float() ? -cast(wide_float(v.type()), v) : v.type().is_bool() ? !v : ~v;
  };
  const Reducer reducer = finished(Reducer::argmax(), [](const Expr& at) { return cast(i64, at); });
  return lines.results(keepdim, lines.reduced("", reducer, term));
}

// The result is the same for any shift, so no gradient need go through it.
Tensor as_shift(const Tensor& peak) {
  graph::record(std::make_shared<ops::CustomGradient>(), {peak});
  return peak;
}

// Rounding to 16 bits hides the error of the fast instruction.
Expr exp_for(Type result, const Expr& x) {
  return result.bits() <= 16 ? approx_exp(x) : exp(x);
}

}  // namespace

Tensor Tensor::sum(const Axes& axes, bool keepdim) const {
  const Lines lines("sum", *this, axes);
  const Type result = type().is_float() ? type() : Type(i64);
  const Reducer reducer = finished(Reducer::sum(), [&](const Expr& e) { return cast(result, e); });
  return lines.results(keepdim, lines.reduced("", reducer, result));
}

Tensor Tensor::mean(const Axes& axes, bool keepdim) const {
  const Lines lines("mean", *this, axes);
  lines.need_floats();
  return lines.results(keepdim, lines.reduced("", mean_of(lines.count(), type()), type()));
}

Tensor Tensor::var(const Axes& axes, bool keepdim, int correction) const {
  const Lines lines("var", *this, axes);
  lines.need_floats();
  const Type wide = wide_float(type());
  const Tensor centre = lines.reduced("_mean", mean_of(lines.count(), wide), wide);
  const auto square = [&](const Expr& v, const Index& line) {
    const Expr distance = cast(wide, v) - centre(line);
    return distance * distance;
  };
  const Expr freedom = ir::folded(Halide::max(lines.count() - correction, 0));
  return lines.results(keepdim, lines.reduced("", mean_of(freedom, type()), square));
}

Tensor Tensor::logsumexp(const Axes& axes, bool keepdim) const {
  const Lines lines("logsumexp", *this, axes);
  const Type wide = wide_float(type());
  // An infinite term would be no distance from itself.
  const Reducer finite_max = finished(Reducer::max(), [&](const Expr& peak) {
    return Halide::select(is_inf(cast(wide, peak)), 0, cast(wide, peak));
  });
  const Tensor peak = as_shift(lines.reduced("_max", finite_max, as_float(type())));
  const Tensor total = lines.reduced("_sum", Reducer::sum(), [&](const Expr& v, const Index& line) {
    // Beside the greatest term, which is 1, the errors of approx_exp are less than a rounding.
    const Expr distance = cast(wide, v) - peak(line);
    return wide == f32 ? approx_exp(distance) : exp(distance);
  });
  return lines.results(keepdim, [&](const Index& line) {
    return cast(as_float(type()), log(total(line)) + peak(line));
  });
}

Tensor Tensor::softmax(const Axes& axes) const {
  const Lines lines("softmax", *this, axes);
  lines.need_floats();
  const Type wide = wide_float(type());
  const Tensor peak = as_shift(lines.reduced("_max", Reducer::max(), type()));
  const auto power = [&](const Expr& v, const Index& line) {
    return exp_for(type(), cast(wide, v) - cast(wide, peak(line)));
  };
  const Tensor share = lines.reduced(
      "_sum", finished(Reducer::sum(), [](const Expr& sum) { return 1 / sum; }), power);
  const auto element = [&](const Index& i) {
    return cast(type(), power((*this)(i), lines.line_of(i)) * share(lines.line_of(i)));
  };
  return detail::unnamed(compute("softmax", shape(), element, layout()));
}

Tensor Tensor::max(const Axes& axes, bool keepdim) const {
  return extreme("max", *this, axes, keepdim, Reducer::max());
}

Tensor Tensor::min(const Axes& axes, bool keepdim) const {
  return extreme("min", *this, axes, keepdim, Reducer::min());
}

Tensor Tensor::argmax(const Axes& axes, bool keepdim) const {
  return place_of_extreme("argmax", *this, axes, keepdim, false);
}

Tensor Tensor::argmin(const Axes& axes, bool keepdim) const {
  return place_of_extreme("argmin", *this, axes, keepdim, true);
}

}  // namespace heddle
