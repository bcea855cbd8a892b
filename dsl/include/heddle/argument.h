// The tensors and scalars that a module is called with.
#pragma once

#include <heddle/tensor.h>

namespace heddle {

/// An entry in the signature of a module: an input, an output or a scalar.
struct Argument {
  Argument(const Tensor& tensor);
  Argument(const Scalar& scalar);
  /// A tensor under another name.
  Argument(std::string name, const Tensor& tensor);

  std::string name;
  std::optional<Tensor> input, output;
  std::optional<Scalar> scalar;
};

/// One argument that is read as `input` and overwritten with `output`.
Argument in_place(const Tensor& input, const Tensor& output);

}  // namespace heddle
