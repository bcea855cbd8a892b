// Reverse mode within one expression.
#pragma once

#include "dsl/ops/gradients/expressions/guard.h"

namespace heddle::autodiff {

/// The gradient of an expression's value.
struct Seed {
  Guarded gradient;
  /// Whether a 0 may stand for a value that was not used, such as the other side of a select. It
  /// then stays 0, even beside a NaN or an infinity.
  bool is_masked = false;
};

/// Which reads and variables have a gradient.
using IsSource = std::function<bool(const Expr&)>;

/// The gradient of each distinct source that the roots depend on. A refusal names `subject`.
std::vector<std::pair<Expr, Seed>> pull_back(const std::string& subject,
                                             const std::vector<std::pair<Expr, Seed>>& roots,
                                             const IsSource& is_source);

/// Whether `root` has a derivative by any source that is not plainly 0.
bool varies_with(const Expr& root, const IsSource& is_source);

/// `product`, but 0 if it is NaN where `factor` is 0. Unlike a test of `factor` alone, this keeps
/// the derivative by `factor`.
Expr absorbing_nan(const Expr& product, const Expr& factor);

[[noreturn]] void refuse_without_rule(const std::string& subject, const std::string& obstacle);

}  // namespace heddle::autodiff
