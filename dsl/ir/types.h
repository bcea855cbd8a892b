// Element types as Halide and DLPack name them.
#pragma once

#include <heddle/types.h>

namespace heddle {

inline bool is_half(Type type) {
  return type.is_float() && type.bits() == 16;
}

inline bool is_fp8(Type type) {
  return type.is_float() && type.bits() == 8;
}

/// Of a float of 8 or 16 bits.
inline int fraction_bits(Type type) {
  if (is_fp8(type)) return type.is_bfloat() ? 3 : 2;
  return type.is_bfloat() ? 7 : 10;
}

/// The type in which the compiler moves such elements: fp8 as its bits.
inline Type stored_type(Type type) {
  return is_fp8(type) ? Type(u8) : type;
}

DLDataType dl_type(Type type);
Type halide_type(DLDataType dtype);

}  // namespace heddle
