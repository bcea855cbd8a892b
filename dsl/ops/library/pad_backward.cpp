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
        zero_(Halide::cast(grad.type(), 0)) {}

  Tensor in_mode(PadMode mode) const {
    if (mode == PadMode::replicate) return replicated();
    if (mode == PadMode::circular) return wrapped();
    return folded([&](const Index& i, const Expr& j) {
      if (mode == PadMode::constant) return direct(i);
      const Expr last = axis_.size - 1;
      return direct(i) + term(i, axis_.before - j, j > 0) +
             term(i, axis_.before + last + (last - j), j < last);
    });
  }

 private:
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

  Expr term(const Index& i, const Expr& position, const Expr& exists) const {
    const Expr inside = Halide::unsafe_promise_clamped(position, 0, padded_ - 1);
    return if_then_else(exists && position >= 0 && position < padded_, grad_(at(i, inside)), zero_);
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
    const bool is_plain = known_value(axis_.before >= 0 && axis_.after >= 0) == 1;
    add_edge("first_edge", 0, is_plain ? axis_.before : Halide::clamp(axis_.before, 0, padded_), 0);
    add_edge("last_edge", past_end, is_plain ? axis_.after : Halide::max(padded_ - past_end, 0),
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
    const Expr kept = axis_.kept();
    const Expr first = axis_.first_kept();
    // The three periods around the element itself are read directly. Further ones are rare.
    const Expr far_before = Halide::max(axis_.before - 1, 0) / kept;
    const Expr far_count = far_before + Halide::max(axis_.after - 1, 0) / kept;
    std::optional<Tensor> far;
    if (known_value(far_count) != 0) {
      far = sum("far_periods", Halide::select(far_count > 0, kept, 0), far_count,
                [&](const Index& i, const Expr& k) {
                  const Expr period = Halide::select(k < far_before, -2 - k, 2 + k - far_before);
                  return term(i, first + axis_.before + i[axis_.index] + period * kept,
                              Halide::cast(boolean, 1));
                });
    }
    return folded([&](const Index& i, const Expr& j) {
      const Expr is_kept = j >= first && j < first + kept;
      const Expr near = direct(i) + term(i, j + axis_.before - kept, is_kept) +
                        term(i, j + axis_.before + kept, is_kept);
      return far ? near + far->read_or(at(i, j - first), 0) : near;
    });
  }

  Tensor grad_;
  PaddedAxis axis_;
  Expr padded_, zero_;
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
  return map("pad_backward", sums, [&](const Expr& sum) { return Halide::cast(grad.type(), sum); });
}

}  // namespace heddle
