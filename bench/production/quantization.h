// Quantization with a scale for each row. Each gives the quantized rows and their f32 scales.
#pragma once

#include <heddle/heddle.h>

namespace heddle::production {

/// The scale at which a row's largest magnitude becomes `most`.
inline Tensor row_scale(const Tensor& x, int most) {
  return abs(x).max(1).to(f32).maximum(1e-10) / most;
}

inline std::vector<Tensor> quantize_fp8(const Tensor& x) {
  const Tensor scale = row_scale(x, 448);
  return {(x * (1 / scale).unsqueeze(1)).to(f8e4m3), scale};
}

inline std::vector<Tensor> quantize_int8(const Tensor& x) {
  const Tensor scale = row_scale(x, 127);
  return {round(x * (1 / scale).unsqueeze(1)).to(i8), scale};
}

/// With a scale for each `block` neighbours in a row.
inline std::vector<Tensor> quantize_blocks(const Tensor& x, int block) {
  const Tensor blocks = x.reshape({x.size(0), x.size(1) / block, block});
  const Tensor scale = abs(blocks).max(2).to(f32).maximum(1e-10) / 448;
  return {(blocks * (1 / scale).unsqueeze(2)).to(f8e4m3), scale};
}

}  // namespace heddle::production
