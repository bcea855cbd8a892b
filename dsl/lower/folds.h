// A fold stays an expression until its kernel is vectorized. Its index and its state are calls
// that name it, so Halide and the passes may bind and move the step's parts like any others;
// expand_folds gathers them back into a loop.
#pragma once

#include <heddle/fold.h>

#include "dsl/lower/markers.h"

namespace heddle::lower {

constexpr const char* kFold = "fold";               // (count, start..., next...)
constexpr const char* kFoldIndex = "fold_index";    // ()
constexpr const char* kFoldState = "fold_state";    // (which, loops)
constexpr const char* kFoldResult = "fold_result";  // (fold); its subject says which

/// The hint in the name of the loop that a fold becomes.
constexpr const char* kFoldLoop = "fold_round";

struct Fold {
  std::string id;
  Expr count;  // an int32, or a bool for one step or none
  Values start, next;

  Expr index() const;
  Expr takes_step(const Expr& k) const { return count.type().is_bool() ? count : k < count; }
  Expr state(size_t which) const;
  Expr call() const;
  Values results() const;
};

std::string fresh_fold_id();
std::optional<Fold> as_fold(const Expr& e);
std::vector<Fold> folds_in(const IRHandle& root);
/// Makes each state seem to depend on `loops`, so that it stays inside them and is vectorized
/// there.
Expr with_states_in(const Expr& e, const Expr& loops);
/// Whether `e` has a value only inside the step of some fold.
bool is_inside_fold(const Expr& e);

/// Writes each fold as a loop, unrolled so that each thread loads about `bytes_in_flight` at once.
/// `declare` makes room for a state of the given type while a statement runs.
Stmt expand_folds(const Stmt& s, int bytes_in_flight,
                  const std::function<std::string(const std::string& hint)>& fresh,
                  const std::function<Stmt(const std::string&, Type, const Stmt&)>& declare);

}  // namespace heddle::lower
