// A fold stays an expression until its kernel is vectorized. Its index and its state are calls
// that name it, so Halide and the passes may bind and move the step's parts like any others;
// expand_folds gathers them back into a loop.
#pragma once

#include "dsl/ir/intrinsics.h"

namespace heddle::ir {

struct Fold {
  int64_t id = 0;
  Expr count;  // an int32, or a bool for one step or none
  std::vector<Expr> start, next;

  Expr index() const;
  Expr takes_step(const Expr& k) const { return count.type().is_bool() ? count : k < count; }
  Expr state(size_t which) const;
  Expr call() const;
  std::vector<Expr> results() const;
};

int64_t fresh_fold_id();
std::optional<Fold> as_fold(const Expr& e);
std::vector<Fold> folds_in(const IRHandle& root);
/// The condition on sizes under which threads share the pieces of one of these; see `pieces`.
Expr sharing_among(const std::vector<Fold>& folds);
/// `e` with the fold `id` under another number.
Expr with_fold_id(const Expr& e, int64_t id, int64_t other);
/// Makes each state seem to depend on `loops`, so that it stays inside them and is vectorized
/// there.
Expr with_states_in(const Expr& e, const Expr& loops);
/// Whether `e` has a value only inside the step of some fold.
bool is_inside_fold(const Expr& e);

}  // namespace heddle::ir
