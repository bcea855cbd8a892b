// Expressions as CUDA C++, in the words of the prelude.
#pragma once

#include "dsl/codegen/lines.h"
#include "dsl/lower/kernel.h"

namespace heddle::codegen {

/// What it returns is made of the parts of `lines`, and is to be added there.
class ExprPrinter {
 public:
  ExprPrinter(const lower::Kernel& kernel, Identifiers& names, Lines& lines);

  std::string print(const Expr& e);
  /// In parentheses, if an operator beside it could take it apart.
  std::string operand(const Expr& e);
  std::string print(const ir::Store& store);
  /// A call for its effect, which may have no value to name.
  std::string print(const ir::Evaluate& call) { return spelled(call.value); }

 private:
  std::string spelled(const Expr& e);
  std::string sum(const Expr& e, bool adds, const Expr& a, const Expr& b);

  std::string without_splat(const Expr& e, bool is_operand);
  std::string infix(const Expr& e, const char* op, const Expr& a, const Expr& b);
  std::string function(const std::string& name, const std::vector<Expr>& args);
  std::string intrinsic(const ir::Call& op, ir::Intrinsic which);
  std::string call(const ir::Call& op);
  std::string atomic_add(const ir::Store& store, const ir::Call& add);
  std::string pointer_to(const std::string& buffer, Type type);
  std::string element_address(const std::string& buffer, const Expr& index);
  std::string access(const std::string& buffer, Type type, const Expr& index,
                     const ir::ModulusRemainder& alignment, const Expr& value, const Expr& mask);
  [[noreturn]] void cannot_print(const Expr& e) const;

  const lower::Kernel& kernel_;
  Identifiers& names_;
  Lines& lines_;
  bool has_whole_warps_;
};

}  // namespace heddle::codegen
