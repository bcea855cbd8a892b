// The sizes and limits that pad and its gradient share.
#pragma once

#include <heddle/ops.h>

#include "dsl/graph/operator.h"
#include "dsl/support/refuse.h"

namespace heddle::ops {

struct PaddedAxis {
  int index = 0;
  Expr size;  // of the unpadded tensor
  Expr before, after;

  /// What is left of the axis after negative pads have cropped it.
  Expr first_kept() const { return Halide::max(-before, 0); }
  Expr kept() const { return size + Halide::min(before, 0) + Halide::min(after, 0); }
};

struct Padding {
  std::vector<PaddedAxis> axes;  // those with a pad that is not the constant 0
  Shape output;                  // of the operator
  std::vector<Requirement> requirements;
};

/// `shape` is that of the operator's input, which for the gradient `is_padded` already.
Padding padding_of(const std::string& name, const Shape& shape, const std::vector<Expr>& pads,
                   PadMode mode, bool is_padded);

/// What `pad` records of itself.
struct Pad : graph::Operator {
  std::string text() const override {
    constexpr std::array kModes{"constant", "replicate", "reflect", "circular"};
    return cat("pad[", kModes[static_cast<size_t>(mode)], "]");
  }

  std::vector<Expr> pads;
  PadMode mode = PadMode::constant;
  Expr value;
};

}  // namespace heddle::ops
