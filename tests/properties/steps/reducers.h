// The library's reducers and a user's own, each with a loop that takes its terms one by one.
#pragma once

#include "tests/properties/pipeline.h"

namespace heddle::test::pipelines {

struct Term {
  Number value;
  int64_t position;
  Number second = 0;  // for a reducer that takes two
};
using Terms = std::vector<Term>;
/// The results of no terms, of the first, of the first two, and so on.
using Running = std::function<std::vector<Number>(const Case&, const Terms&)>;

struct Combiner {
  Number result(const Case& call, const Terms& terms) const { return running(call, terms).back(); }

  Named<Reducer> reducer;
  Running running;
};

/// What an operator promises its reducer, from the least to the most.
enum class Promise { rising_positions, positions, order };

/// For terms of `type`. It is declared in the listing.
Combiner random_combiner(Pipeline& p, Dice& dice, Type type, Promise promise);

}  // namespace heddle::test::pipelines
