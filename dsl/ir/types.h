// Element types as Halide and DLPack name them.
#pragma once

#include <heddle/types.h>

namespace heddle {

inline bool is_half(Type type) {
  return type.is_float() && type.bits() == 16;
}

DLDataType dl_type(Type type);
Type halide_type(DLDataType dtype);

}  // namespace heddle
