// Groupings, as plain loops make them and as operators take them.
#pragma once

#include "tests/properties/pipeline.h"

namespace heddle::test::pipelines {

/// What group_by makes of an index, in which -1 drops an entry.
struct Groups {
  Groups(const Exact& index, int64_t key_count);

  Sizes keys, order, starts;
  int64_t count;
};

Exact array_of(const Sizes& values);

using MaybeGrouping = Named<std::optional<Grouping>>;

/// Inputs that hold these groups, as if an earlier call had stored them.
Named<Grouping> stored_grouping(Pipeline& p, const Named<Expr>& entries, const Named<Expr>& keys,
                                const std::function<Groups(const Case&)>& groups);

/// Mostly none. Else one of the elements of `index` that is stored, or that `make` makes in the
/// same call.
MaybeGrouping random_grouping(Pipeline& p, Dice& dice, const Node& index, const Named<Expr>& keys,
                              const std::function<Groups(const Case&)>& groups,
                              const std::function<Named<Grouping>(const std::string& name)>& make);

}  // namespace heddle::test::pipelines
