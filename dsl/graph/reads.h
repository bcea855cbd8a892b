// How an expression reads a tensor, and leads back to it.
#pragma once

#include "dsl/graph/node.h"

namespace heddle::graph {

struct Read {
  Tensor tensor;
  Index index;
};

/// It has the stored type of the tensor.
Expr read_of(const Tensor& tensor, const Index& index);
std::optional<Read> as_read(const Expr& e);
std::vector<Read> reads_in(const Expr& e);
/// Each once, in the order of their first reads.
std::vector<Tensor> tensors_in(const std::vector<Expr>& expressions);

/// Whether `e` calls any Func or ImageParam, be it a tensor's or not.
bool is_halide_read(const Expr& e);

/// The placeholders that a pipeline reads, through any of its Funcs.
std::vector<Tensor> placeholders_in(const Halide::Func& pipeline);

}  // namespace heddle::graph
