// The DSL's values as Python's: tensors, expressions, types and functions of coordinates.
#pragma once

#include <heddle/heddle.h>

#include "dsl/ops/algebra/elements.h"
#include "python/extension/convert.h"

namespace heddle::python {

void add_expressions(const Functions& functions);
void add_algebra(const Functions& functions);
void add_primitives(const Functions& functions);
void add_library(const Functions& functions);
void add_schedules(const Functions& functions);
void add_modules(const Functions& functions);

#define HEDDLE_HANDLE(Type, text)                    \
  template <>                                        \
  inline constexpr const char* kHandle<Type> = text; \
  template <>                                        \
  struct Convert<Type> : Handle<Type> {}
#define HEDDLE_CHOICES(Enum, ...)              \
  template <>                                  \
  inline constexpr std::array kChoices<Enum> { \
    __VA_ARGS__                                \
  }
#define HEDDLE_FROM_PYTHON(Type)               \
  template <>                                  \
  struct Convert<Type> {                       \
    static Type from_python(PyObject* object); \
  }
#define HEDDLE_BOTH_WAYS(Type)                 \
  template <>                                  \
  struct Convert<Type> {                       \
    static Type from_python(PyObject* object); \
    static Owned to_python(const Type& value); \
  }

HEDDLE_HANDLE(Argument, "an Argument");
HEDDLE_HANDLE(Schedule, "a Schedule");
HEDDLE_HANDLE(Segments, "Segments");
HEDDLE_CHOICES(Sum, "deterministic", "fp32_atomic", "bf16_atomic");

HEDDLE_BOTH_WAYS(Type);  // its name
HEDDLE_BOTH_WAYS(Tensor);
/// None is the undefined one. A Python int is an i32 if it fits, and a float an f32.
HEDDLE_BOTH_WAYS(Expr);
/// A Python number, or a heddle.Number, has the weight of a number and keeps all its digits.
HEDDLE_BOTH_WAYS(algebra::Element);
HEDDLE_BOTH_WAYS(Grouping);
HEDDLE_FROM_PYTHON(Tensor::Operand);
HEDDLE_FROM_PYTHON(Target);

/// A tensor of some library, as heddle.arrays.View describes it.
struct Foreign {
  void* data = nullptr;
  Type type;
  Array::Sizes shape, strides;

  DLTensor dl_tensor();
};
HEDDLE_FROM_PYTHON(Foreign);
/// A number, or a copy of a tensor in host memory.
HEDDLE_FROM_PYTHON(Value);

/// A Python function takes one coordinate for each axis.
template <typename Result>
struct Convert<IndexFunction<Result>> {
  static IndexFunction<Result> from_python(PyObject* object) {
    return [function = callable(object)](const Index& index) {
      return call_back<Result>(function, [&] { return to(index); });
    };
  }
};

}  // namespace heddle::python
