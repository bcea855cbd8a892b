// Integer expressions that the host works out before a launch, and their form in a plan.
#pragma once

#include <map>
#include <tuple>
#include <variant>

#include "dsl/ir/types.h"
#include "runtime/plan.h"

namespace heddle::ir {

/// The variables whose values the host knows.
class HostValues {
 public:
  using Definition = std::variant<rt::Op, Expr>;

  void define(const std::string& name, Definition definition);
  const Definition* find(const std::string& name) const;
  /// Whether `e` is integer arithmetic on these variables alone.
  bool can_evaluate(const Expr& e) const;

 private:
  std::map<std::string, Definition> definitions_;
};

/// Appends expressions to a program, folding constants and computing each value once.
class ProgramBuilder {
 public:
  ProgramBuilder(const HostValues& host, rt::Program& program) : host_(host), program_(program) {}

  rt::ValueId add(const Expr& e);
  rt::Check add(const Requirement& requirement);

 private:
  rt::ValueId constant(int64_t value);
  rt::ValueId apply(rt::Opcode code, rt::ValueId a, rt::ValueId b = 0, rt::ValueId c = 0);
  rt::ValueId push(const rt::Op& op);

  const HostValues& host_;
  rt::Program& program_;
  std::map<std::tuple<rt::Opcode, uint32_t, uint32_t, uint32_t, int64_t>, rt::ValueId> known_;
};

/// The value of an integer expression without variables, in 64 bits as the host would compute it.
std::optional<int64_t> constant_value(const Expr& e);
/// `e` as a literal if it is constant.
Expr folded(const Expr& e);
/// Whether `e` is integer arithmetic on Sizes and Scalars alone.
bool depends_on_parameters_only(const Expr& e);
/// `e` for a message, without Halide's casts.
std::string host_text(const Expr& e);

/// Arithmetic on sizes in 64 bits, with constants folded.
Expr wide(const Expr& size);
Expr product(const std::vector<Expr>& sizes);
Expr ceil_div(const Expr& size, const Expr& divisor);

/// The constants that turn a division by `divisor` into a multiplication and a shift.
Expr division_magic(const Expr& divisor);
Expr division_shift(const Expr& divisor);

}  // namespace heddle::ir
