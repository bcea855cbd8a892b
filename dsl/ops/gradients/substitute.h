// Defining tensors again, from other tensors than they were defined from.
#pragma once

#include <heddle/tensor.h>

namespace heddle::autodiff {

/// What `tensors` would be if each first of a pair were the second, which has its type and shape.
/// What depends on none of them stays the same tensor.
std::vector<Tensor> substituted(const std::vector<Tensor>& tensors,
                                const std::vector<std::pair<Tensor, Tensor>>& changes);

/// The tensors that its definition names. For an operator's output those are the operator's.
std::vector<Tensor> sources_of(const Tensor& tensor);

}  // namespace heddle::autodiff
