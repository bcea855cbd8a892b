// Pad by its definition, an element at a time.
#pragma once

#include <heddle/ops.h>

#include <cstring>
#include <random>

#include "tests/support/arrays.h"

namespace heddle::test {

using Pads = std::vector<int>;

inline Sizes padded_shape(Sizes shape, const Pads& pads) {
  for (size_t i = 0; i < pads.size(); ++i) shape[shape.size() - 1 - i / 2] += pads[i];
  return shape;
}

/// The row-major position in `shape` that a position of the padded tensor reads, or -1.
inline int64_t source_position(int64_t position, const Sizes& shape, const Pads& pads,
                               PadMode mode) {
  Sizes index = coordinates_of(position, padded_shape(shape, pads));
  for (size_t pair = 0; 2 * pair < pads.size(); ++pair) {
    const int64_t size = shape[shape.size() - 1 - pair];
    int64_t& j = index[shape.size() - 1 - pair];
    j -= pads[2 * pair];
    if (mode == PadMode::circular) {
      const int64_t first = std::max(-pads[2 * pair], 0);
      const int64_t end = size + std::min(pads[2 * pair + 1], 0);
      while (j < first) j += end - first;
      while (j >= end) j -= end - first;
    } else if (j < 0 || j >= size) {
      if (mode == PadMode::constant) return -1;
      const int64_t edge = j < 0 ? 0 : size - 1;
      j = mode == PadMode::replicate ? edge : 2 * edge - j;
    }
  }
  return position_of(index, shape);
}

inline Array reference_pad(const Array& x, const Pads& pads, PadMode mode, double value = 0) {
  Array padded(x.type(), padded_shape(x.shape(), pads));
  for (int64_t i = 0; i < padded.count(); ++i) {
    const int64_t source = source_position(i, x.shape(), pads, mode);
    if (source < 0) {
      padded.set(i, value);
    } else {
      std::memcpy(padded.address(i), x.address(source), x.type().bytes());
    }
  }
  return padded;
}

inline std::vector<Expr> amounts(const Pads& pads) {
  return {pads.begin(), pads.end()};
}

inline constexpr std::array<PadMode, 4> kPadModes{PadMode::constant, PadMode::replicate,
                                                  PadMode::reflect, PadMode::circular};

/// Random sizes and pads for the last two of three axes, within the limits of `mode`.
struct RandomPad {
  Sizes shape;
  Pads pads;

  RandomPad(std::mt19937& random, PadMode mode) {
    const auto between = [&](int least, int most) {
      return std::uniform_int_distribution(least, most)(random);
    };
    shape = {between(1, 3), between(1, 9), between(1, 40)};
    for (const int64_t size : {shape[2], shape[1]}) {
      const int most = mode == PadMode::reflect ? static_cast<int>(size) - 1 : 20;
      const int before = between(1 - static_cast<int>(size), most);
      pads.insert(pads.end(),
                  {before, between(1 - static_cast<int>(size) - std::min(before, 0), most)});
    }
  }
};

}  // namespace heddle::test
