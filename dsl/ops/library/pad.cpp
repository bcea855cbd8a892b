#include <heddle/math.h>
#include <heddle/ops.h>

#include "dsl/ops/library/padding.h"

namespace heddle {
namespace {

using ops::PaddedAxis;

// The position that output position `o` reads. Only constant mode leaves the input.
Expr source_of(const PaddedAxis& axis, const Expr& o, PadMode mode) {
  const Expr j = o - axis.before;
  const Expr last = axis.size - 1;
  if (mode == PadMode::constant) return j;
  if (mode == PadMode::replicate) return Halide::clamp(j, 0, last);
  if (mode == PadMode::reflect) {
    return Halide::unsafe_promise_clamped(last - Halide::max(last - Halide::max(j, -j), j - last),
                                          0, last);
  }
  const Expr kept = axis.kept();
  const Expr k = j - axis.first_kept();
  const Expr wraps_once = Halide::likely(axis.before <= kept && axis.after <= kept);
  const Expr wrapped =
      if_then_else(wraps_once, k + Halide::select(k < 0, kept, k >= kept, -kept, 0), k % kept);
  return Halide::unsafe_promise_clamped(axis.first_kept() + wrapped, 0, last);
}

Tensor padded(const Tensor& x, const std::vector<Expr>& pads, PadMode mode, const Expr& value) {
  const ops::Padding padding = ops::padding_of("pad", x.shape(), pads, mode, false);
  const auto element = [&](const Index& output) {
    Index input = output;
    Expr inside = Halide::cast(boolean, 1);
    for (const PaddedAxis& axis : padding.axes) {
      const Expr& j = input[axis.index] = source_of(axis, output[axis.index], mode);
      inside = inside && j >= 0 && j < axis.size;
    }
    return mode == PadMode::constant ? if_then_else(inside, x(input), value) : x(input);
  };
  const Tensor y = compute("pad", padding.output, element, x.layout(), padding.requirements);
  const auto op = std::make_shared<ops::Pad>();
  op->inputs = {x};
  op->pads = pads;
  op->mode = mode;
  op->value = value;
  graph::record(op, {y});
  return y;
}

}  // namespace

Tensor pad(const Tensor& x, const std::vector<Expr>& pads, PadMode mode, double value) {
  if (mode != PadMode::constant && value != 0) {
    refuse("pad: the value ", value, " goes with constant mode only");
  }
  return padded(x, pads, mode, constant(x.type(), value));
}

Tensor pad(const Tensor& x, const std::vector<Expr>& pads, const Expr& value) {
  return padded(x, pads, PadMode::constant, heddle::cast(x.type(), value));
}

}  // namespace heddle
