#pragma once

#include "dsl/ir/steps.h"

namespace heddle::lower {

/// What the kernel that a fold is in gives to its loop.
class FoldSite {
 public:
  virtual ~FoldSite() = default;

  virtual std::string fresh(const std::string& hint) = 0;
  virtual std::string fresh_loop() = 0;
  virtual Expr named(ir::Steps& steps, const std::string& hint, const Expr& value) {
    return steps.let(fresh(hint), value);
  }
  /// Makes room for a state of this type while `scope` runs.
  virtual ir::Stmt declare(const std::string& name, Type type, const ir::Stmt& scope) = 0;
};

/// Writes each fold as a loop, unrolled so that each thread loads about `bytes_in_flight` at once.
ir::Stmt expand_folds(const ir::Stmt& s, int bytes_in_flight, FoldSite& site);

}  // namespace heddle::lower
