// What may stand beside a tensor in tensor algebra, and how PyTorch has them agree.
#pragma once

#include "tests/properties/pipeline.h"

namespace heddle::test::pipelines {

/// A tensor or a number.
struct Operand {
  explicit Operand(const Node& tensor);
  Operand(const Named<Expr>& number, Pipeline::Reference values);

  Type type() const { return written.tensor ? written.tensor->type() : written.number.type(); }
  bool has_axes() const { return written.tensor && written.tensor->rank() > 0; }

  Named<Tensor::Operand> written;
  Pipeline::Reference values;
};
using Operands = std::vector<Operand>;

/// One that broadcasts against `x`.
Operand random_operand_beside(Pipeline& p, Dice& dice, const Node& x);
/// An input that does, of this type.
Node broadcasting_input(Pipeline& p, Dice& dice, const Node& x, Type type);

Type common_type(const Operands& operands);

using Elementwise = std::function<Number(const std::vector<Number>&)>;
/// Adds a tensor that must have `type`. Its elements are `element` of the
/// operands' elements.
Node add_broadcast(Pipeline& p, const Operands& operands, Type type,
                   const Written<std::function<Tensor()>>& definition, const Elementwise& element);

}  // namespace heddle::test::pipelines
