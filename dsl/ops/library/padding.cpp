#include "dsl/ops/library/padding.h"

namespace heddle::ops {
namespace {

Expr wide(const Expr& e) {
  return Halide::cast(i64, e);
}

void add_limits(Padding& padding, const std::string& name, const PaddedAxis& axis,
                const Expr& padded, PadMode mode) {
  const std::string subject = cat(name, ": pads {},{} on axis ", axis.index, " of size {} ");
  const auto require = [&](const Expr& condition, const char* problem) {
    padding.requirements.push_back(
        {condition, subject + problem, {axis.before, axis.after, axis.size}});
  };
  const Expr before = wide(axis.before);
  const Expr after = wide(axis.after);
  const Expr size = wide(axis.size);
  require(size >= 0, "add more than the gradient holds");
  require(padded >= 0, "crop more than it holds");
  require(padded <= INT32_MAX && padded - before <= INT32_MAX && before >= -INT32_MAX,
          "reach past position 2147483647");
  if (mode == PadMode::replicate) require(size > 0, "have nothing to replicate");
  if (mode == PadMode::reflect) {
    require(before < size && after < size,
            "are too wide to reflect: each must be less than the size");
  }
  if (mode == PadMode::circular) {
    require(size + Halide::min(before, 0) + Halide::min(after, 0) > 0, "leave nothing to wrap");
  }
}

}  // namespace

Padding padding_of(const std::string& name, const Shape& shape, const std::vector<Expr>& pads,
                   PadMode mode, bool is_padded) {
  if (pads.size() % 2 != 0 || pads.size() > 2 * shape.size()) {
    refuse(name, ": pads takes a before,after pair for each of up to ", shape.size(),
           " axes (the tensor's rank), but has ", pads.size(), " values: ", join(pads, ","));
  }
  for (const Expr& amount : pads) {
    if (!amount.defined() || amount.type() != i32) {
      refuse(name, ": each pad must be an int32, but one is ",
             amount.defined() ? type_name(amount.type()) : "undefined");
    }
  }
  Padding padding{{}, shape, {}};
  for (size_t pair = 0; 2 * pair < pads.size(); ++pair) {
    const size_t index = shape.size() - 1 - pair;
    const Expr& before = pads[2 * pair];
    const Expr& after = pads[2 * pair + 1];
    if (known_value(before) == 0 && known_value(after) == 0) continue;
    const Expr added = before + after;
    const Expr output = is_padded ? shape[index] - added : shape[index] + added;
    const PaddedAxis axis{static_cast<int>(index), is_padded ? output : shape[index], before,
                          after};
    add_limits(padding, name, axis, wide(is_padded ? shape[index] : output), mode);
    padding.axes.push_back(axis);
    padding.output[index] = output;
  }
  return padding;
}

}  // namespace heddle::ops
