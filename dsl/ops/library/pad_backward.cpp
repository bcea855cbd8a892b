// The gradient of a pad is a gather, one axis at a time and in fp32 throughout. What an element
// gets from a run of any length is a reduction of its own, so that threads can share it.
#include <heddle/ops.h>
#include <heddle/reduce.h>

#include "dsl/ops/library/padding.h"

namespace heddle {
namespace {

using ops::PaddedAxis;

// Folds one padded axis of `grad` back onto the unpadded one.
class Fold {
 public:
  Fold(const Tensor& grad, const PaddedAxis& axis)
      : grad_(grad),
        axis_(axis),
        padded_(grad.size(axis.index)),
        zero_(Halide::cast(grad.type(), 0)),
        is_plain_(known_value(axis.before >= 0 && axis.after >= 0) == 1) {}

  Tensor in_mode(PadMode mode) const {
    if (mode == PadMode::replicate) return replicated();
    if (mode == PadMode::circular) return wrapped();
    return folded([&](const Index& i, const Expr& j) {
      if (mode == PadMode::constant) return direct(i);
      const Expr last = axis_.size - 1;
      return with_borders(i, source(axis_.before - j, j > 0),
                          source(axis_.before + last + (last - j), j < last), reach() < last);
    });
  }

 private:
  // A position of the padded axis, and whether its gradient belongs to the element.
  struct Source {
    Expr position, exists;
  };

  Index at(Index i, const Expr& position) const {
    i[axis_.index] = position;
    return i;
  }

  Shape shape_with(const Expr& size) const { return at(grad_.shape(), size); }

  Tensor folded(const std::function<Expr(const Index&, const Expr&)>& element) const {
    return compute(
        "folded", shape_with(axis_.size),
        [&](const Index& i) { return element(i, i[axis_.index]); }, grad_.layout());
  }

  Source source(const Expr& position, const Expr& exists) const {
    return {position, exists && position >= 0 && position < padded_};
  }

  Expr term(const Index& i, const Source& from) const {
    const Expr inside = Halide::unsafe_promise_clamped(from.position, 0, padded_ - 1);
    return if_then_else(from.exists, grad_(at(i, inside)), zero_);
  }

  Expr term(const Index& i, const Expr& position, const Expr& exists) const {
    return term(i, source(position, exists));
  }

  // How many elements the two borders reach together.
  Expr reach() const {
    return Halide::cast(i64, Halide::max(axis_.before, 0)) +
           Halide::cast(i64, Halide::max(axis_.after, 0));
  }

  // The element's own gradient, plus what it gets from each border. Few elements get any, so
  // nothing is added to the others, not even a zero.
  Expr with_borders(const Index& i, const Source& first, const Source& second,
                    const Expr& are_apart) const {
    const auto plus = [&](const Expr& total, const Source& from) {
      return Halide::select(from.exists, total + term(i, from), total);
    };
    // Along a row each border reaches only a few lanes of a vector, and only those load.
    if (axis_.index == grad_.layout().back()) return plus(plus(direct(i), first), second);
    // Across rows a term is a whole row, with all of its own terms, so the borders share one.
    const Expr total =
        plus(direct(i), {Halide::select(first.exists, first.position, second.position),
                         first.exists || second.exists});
    if (known_value(are_apart) == 1) return total;
    const Expr has_both = if_then_else(Halide::likely(are_apart), Halide::cast(boolean, 0),
                                       first.exists && second.exists);
    return plus(total, {second.position, has_both});
  }

  // The gradient of the position that is the element itself, unless that was cropped.
  Expr direct(const Index& i) const {
    const Expr position = i[axis_.index] + axis_.before;
    const Expr read = grad_(at(i, Halide::unsafe_promise_clamped(position, 0, padded_ - 1)));
    const Expr crops_nothing = Halide::likely(axis_.before >= 0 && axis_.after >= 0);
    return if_then_else(crops_nothing, read, term(i, position, Halide::cast(boolean, 1)));
  }

  // Sums `count` terms for each of `size` positions.
  Tensor sum(const char* name, const Expr& size, const Expr& count,
             const std::function<Expr(const Index&, const Expr&)>& summand) const {
    const auto each = [&](const Index& i) { return summand({i.begin(), i.end() - 1}, i.back()); };
    return reduce(name, shape_with(size), {count}, Reducer::sum(), each, grad_.layout());
  }

  Tensor replicated() const {
    const Expr past_end = Halide::max(axis_.size + axis_.before, 0);
    std::vector<std::pair<Tensor, Expr>> edges;
    const auto add_edge = [&](const char* name, const Expr& first, const Expr& count,
                              const Expr& position) {
      if (known_value(count) == 0) return;
      const auto summand = [&](const Index& i, const Expr& k) {
        return grad_(at(i, Halide::unsafe_promise_clamped(first + k, 0, padded_ - 1)));
      };
      edges.emplace_back(sum(name, 1, count, summand), position);
    };
    // Without a crop the counts are the pads themselves, which are often constant where sizes are
    // not.
    add_edge("first_edge", 0, is_plain_ ? axis_.before : Halide::clamp(axis_.before, 0, padded_),
             0);
    add_edge("last_edge", past_end, is_plain_ ? axis_.after : Halide::max(padded_ - past_end, 0),
             axis_.size - 1);
    return folded([&](const Index& i, const Expr& j) {
      Expr total = direct(i);
      for (const auto& [edge, position] : edges) {
        // Along the innermost axis all lanes want the same edge, which is then one load and no
        // gather.
        const Expr read = edge(at(i, 0));
        total += axis_.index == grad_.layout().back() ? Halide::select(j == position, read, zero_)
                                                      : if_then_else(j == position, read, zero_);
      }
      return total;
    });
  }

  Tensor wrapped() const {
    const Expr kept = is_plain_ ? axis_.size : axis_.kept();
    const Expr first = is_plain_ ? 0 : axis_.first_kept();
    // The three periods around the element itself are read directly. Further ones are rare.
    const Expr far_before = Halide::max(axis_.before - 1, 0) / kept;
    const Expr far_count = far_before + Halide::max(axis_.after - 1, 0) / kept;
    const auto near = [&](const Index& i, const Expr& j) {
      const Expr is_kept = is_plain_ ? Halide::cast(boolean, 1) : j >= first && j < first + kept;
      return with_borders(i, source(j + axis_.before - kept, is_kept),
                          source(j + axis_.before + kept, is_kept), reach() <= kept);
    };
    if (known_value(far_count) == 0) return folded(near);
    // Without them it is the outermost axis that is empty, as no index is divided by its size.
    const int outermost = grad_.layout().front();
    Shape shape = shape_with(kept);
    shape[outermost] = Halide::select(far_count > 0, shape[outermost], 0);
    const auto each = [&](const Index& point) {
      const Index i(point.begin(), point.end() - 1);
      const Expr& k = point.back();
      const Expr period = Halide::select(k < far_before, -2 - k, 2 + k - far_before);
      return term(i, first + axis_.before + i[axis_.index] + period * kept,
                  Halide::cast(boolean, 1));
    };
    const Tensor far =
        reduce("far_periods", shape, {far_count}, Reducer::sum(), each, grad_.layout());
    return folded([&](const Index& i, const Expr& j) {
      const Expr total = near(i, j);
      return if_then_else(Halide::likely(far_count == 0), total,
                          total + far.read_or(at(i, j - first), 0));
    });
  }

  Tensor grad_;
  PaddedAxis axis_;
  Expr padded_, zero_;
  bool is_plain_;  // it is known to crop nothing
};

}  // namespace

Tensor pad_backward(const Tensor& grad, const std::vector<Expr>& pads, PadMode mode) {
  if (!grad.type().is_float()) {
    refuse("pad_backward: ", grad.name(), " must have a float dtype, not ", type_name(grad.type()));
  }
  const ops::Padding padding = ops::padding_of("pad_backward", grad.shape(), pads, mode, true);
  const auto widened = [&](const Index& i) {
    return Halide::cast(grad.type() == f64 ? f64 : f32, grad(i));
  };
  Tensor sums = compute("widened", grad.shape(), widened, grad.layout(), padding.requirements);
  for (const PaddedAxis& axis : padding.axes) sums = Fold(sums, axis).in_mode(mode);
  // Sums start from +0, which these two modes have not added yet.
  const bool lacks_zero =
      !padding.axes.empty() && (mode == PadMode::reflect || mode == PadMode::circular);
  return map("pad_backward", sums, [&](const Expr& sum) {
    return Halide::cast(grad.type(), lacks_zero ? sum + Halide::cast(sum.type(), 0) : sum);
  });
}

}  // namespace heddle
