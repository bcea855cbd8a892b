// Reducers with several terms or results, and stages that give several tensors.
#pragma once

#include "tests/properties/steps/reducers.h"

namespace heddle::test::pipelines {

using Results = Named<std::vector<Tensor>>;

struct TupleCombiner {
  Named<std::vector<Tensor>> declare_terms(Pipeline& p) const;
  /// The terms as a function of their index.
  Named<std::function<Values(const Index&)>> declare_reader(Pipeline& p) const;

  Named<TupleReducer> reducer;
  std::vector<Node> terms;       // one or two
  std::vector<Running> results;  // at least two
};

/// Its first term is `x`. It is declared in the listing, as is any input for its second term.
TupleCombiner random_tuple_combiner(Pipeline& p, Dice& dice, const Node& x, Promise promise);

/// The results that are used: at least one, in any order.
std::vector<int> some_of(Dice& dice, size_t count);

Node add_result(Pipeline& p, Kind kind, const std::vector<Node>& operands, const Results& results,
                int which, const Pipeline::Reference& reference);

}  // namespace heddle::test::pipelines
