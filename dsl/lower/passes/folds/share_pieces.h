// A fold in pieces takes an inner fold at each step, and those do not depend on each other. Where a
// few threads have many pieces, as the threads of a long segment do, all of the block's take them
// in turn. A helper works out what the owner would, from the owner's thread index. The owner then
// combines the results in their order, so the sharing changes no bit. The helpers of an owner that
// is done go to the others.
#pragma once

#include "dsl/ir/folds.h"
#include "dsl/lower/kernel.h"

namespace heddle::lower {

/// The condition on sizes under which this kernel's blocks share the fold. Undefined if never.
Expr sharing_of(const Fold& fold, const Kernel& k);

/// The function of the prelude for a branch that helpers enter too.
constexpr const char* kIsBusy = "threads::is_busy";

class PieceSharing {
 public:
  /// What the expansion of folds lends.
  struct Writer {
    /// The statement that `use` makes of values, after the loops of the folds in them.
    std::function<Stmt(const Values& values, const std::function<Stmt(const Values&)>& use)> expand;
    /// Step `k` of the outer fold, with these for its next values.
    std::function<Stmt(const Values& next, const Expr& k)> take_step;
  };

  explicit PieceSharing(Kernel& kernel) : k_(kernel) {}

  void note_let(const std::string& name, const Expr& value) { lets_[name] = value; }
  /// These return whether all threads run it alike.
  bool note_branch(const Expr& condition) const;
  bool note_loop(const For& loop);

  /// The loop of `fold`, at a place that the whole block reaches. Undefined if it is not shared.
  Stmt shared(const Fold& fold, const Expr& count, const Writer& writer);

 private:
  /// Undefined if only the owner can know it.
  Expr as_owner_sees(const Expr& e, Substitution& known, Steps& steps);

  Kernel& k_;
  Substitution lets_;
  std::set<std::string> loops_;
  int64_t bytes_ = 0;  // of shared memory
};

}  // namespace heddle::lower
