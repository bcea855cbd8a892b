#include "dsl/ir/types.h"

#include "runtime/plan.h"

namespace heddle {

DLDataType dl_type(Type type) {
  if (type.is_bool()) return {kDLBool, 8, 1};
  if (is_fp8(type))
    return {static_cast<uint8_t>(type == f8e4m3 ? kDLFloat8_e4m3fn : kDLFloat8_e5m2), 8, 1};
  const DLDataTypeCode code = type.is_bfloat()  ? kDLBfloat
                              : type.is_float() ? kDLFloat
                              : type.is_int()   ? kDLInt
                                                : kDLUInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(type.bits()), 1};
}

Type halide_type(DLDataType dtype) {
  switch (dtype.code) {
    case kDLBool: return boolean;
    case kDLBfloat: return bf16;
    case kDLFloat8_e4m3fn: return f8e4m3;
    case kDLFloat8_e5m2: return f8e5m2;
    case kDLFloat: return Halide::Float(dtype.bits);
    case kDLInt: return Halide::Int(dtype.bits);
    default: return Halide::UInt(dtype.bits);
  }
}

std::string type_name(Type type) {
  return rt::dtype_name(dl_type(type));
}

}  // namespace heddle
