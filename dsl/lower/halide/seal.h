// Halide's simplifier takes for granted that no int32 or int64 overflows, merges casts and folds
// constants by rules of its own. Heddle's passes take the first for granted too. That is safe for
// arithmetic on coordinates and sizes that is known to stay small, and only that is left open to
// them. Every other operation is sealed: it becomes a call that no rewrite looks into, and is
// opened again when the rewriting is over.
#pragma once

#include "dsl/ir/magnitude.h"
#include "dsl/ir/sealed.h"
#include "dsl/lower/variant.h"

namespace heddle::lower {

/// What an expression is for, which decides how much it is worth to keep it open.
enum class Use {
  value,    // nothing is lost by sealing it
  address,  // a coordinate or a mask of a load or a store; a guard of the variant may keep it small
  region,   // a coordinate of a stage inside the kernel, which Halide must see to size that stage
};

class Sealer {
 public:
  /// Keeps open only what is constant.
  Sealer() = default;
  /// For expressions of the stage's axes.
  Sealer(Variant& variant, const Stage& stage);

  /// What it has returned before stays as it is, also inside a later expression.
  Expr sealed(const Expr& e, Use use);
  /// Marks an expression that Heddle made, and that is to stay as it is.
  Expr trusted(const Expr& e);
  bool is_finished(const Expr& e) const { return finished_.count(e) > 0; }
  /// Whether a sealed integer is never negative at the stage's own coordinates.
  bool is_nonnegative(const Expr& e) const;

 private:
  /// Where two terms of one axis run against each other, Halide solves for each loop. It multiplies
  /// out the loops' steps, and turns i / d - g(i) into (i - g(i) * d) / d.
  struct Solving {
    uint32_t axes = 0, divided_axes = 0;  // as bits
    double slope = 0;                     // the most that one step of a loop adds
    double stretch = 1;                   // that d, over any constant factor of the quotient
    double loop_divisors = 1;             // by which the axes themselves come from fused loops
    double coefficient = 0;               // the greatest that solving makes
    // Those of a sum whose terms all add, which is solved once something runs against it.
    double waiting_coefficient = 0;
    Magnitude waiting_dividends = {};
    bool descends = false;  // a term that is no constant is subtracted
    // Halide 21 solves (4i - j) / 2 into 2i - j / 2, and i * n == k into i == k / n for n = 0 too.
    bool divides_a_descent = false, has_product = false;

    Solving beside(const Solving& other) const;
    /// What the terms of `other` are multiplied by when they are added to these.
    double stretch_of(const Solving& other) const;
  };
  /// No sum of some of an open integer's terms leaves [-below, above].
  struct Reach {
    Magnitude above, below;
    // Halide moves constants across divisions: x / 8 + 1 may become (x + 8) / 8.
    double constants = 0, divisors = 1;
    Magnitude dividends = {};
    Solving solving = {};

    Reach operator+(const Reach& other) const;
    Reach operator-() const;
    Reach operator*(const Reach& other) const;
    Reach or_else(const Reach& other) const;
    bool varies() const { return solving.axes != 0 || !(above + below).is_constant(); }
  };
  struct Result {
    Expr expr;
    std::optional<Reach> reach = {};  // of an open integer
  };

  Result visit(const Expr& e, Use use);
  static Result as_side_of_select(const Result& side);
  Result of_leaf(const Expr& e) const;
  Result of_operation(const Expr& e, Use use);
  std::optional<Reach> reach_of(const Expr& e, const std::vector<Result>& operands, Use use);
  std::optional<Reach> reach_of_division(const Expr& e, const Reach& a, const Reach& b) const;
  static bool is_solved_wrongly(const Expr& e, const Solving& a, const Solving& b);
  bool rest_fits(const Expr& remainder, const Reach& dividend, Use use);
  Magnitude bound_on(const Expr& size);
  bool is_host_value(const Expr& e) const;
  bool is_scalar_argument(const Expr& e) const;
  bool fits(const Reach& reach, Type type, Use use);

  Variant* variant_ = nullptr;
  std::map<std::string, Reach> axes_;
  std::map<Expr, Result, Halide::ExprCompare> finished_;
  std::array<std::map<Expr, Result, Halide::ExprCompare>, 3> visited_;  // for each use
};

/// The node's reducer, which combines states that are sealed already.
TracedReducer sealed_reducer(const Node& node);

/// Whether clamps, sealed or not, make sure that `comparison` holds wherever `or_else` does not.
bool is_sure(const Expr& comparison, const Expr& or_else);

}  // namespace heddle::lower
