// Expressions as CUDA C++, in the words of the prelude.
#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::codegen {

/// Gives each of a kernel's names a C++ identifier, numbered in the order of first use.
class Identifiers {
 public:
  const std::string& operator[](const std::string& name);

 private:
  std::map<std::string, std::string> given_;
  std::set<std::string> taken_;
};

std::string type_text(Type type);

class ExprPrinter {
 public:
  ExprPrinter(const lower::Kernel& kernel, Identifiers& names) : kernel_(kernel), names_(names) {}

  std::string print(const Expr& e);
  std::string print(const lower::Store& store);

 private:
  std::string operand(const Expr& e);
  std::string without_splat(const Expr& e, bool is_operand);
  std::string infix(const Expr& e, const char* op, const Expr& a, const Expr& b);
  std::string function(const std::string& name, const std::vector<Expr>& args);
  std::string call(const lower::Call& op);
  std::string atomic_add(const lower::Store& store, const lower::Call& add);
  std::string element_address(const std::string& buffer, const Expr& index);
  std::string access(const std::string& buffer, const Expr& index, int64_t width, const Expr& value,
                     const Expr& mask);
  [[noreturn]] void cannot_print(const Expr& e) const;

  const lower::Kernel& kernel_;
  Identifiers& names_;
};

}  // namespace heddle::codegen
