// Keeps the lines of a kernel short, by giving names to the longest parts of their expressions.
#pragma once

#include <sstream>

#include "dsl/codegen/identifiers.h"

namespace heddle::codegen {

std::string type_text(Type type);

class Lines {
 public:
  explicit Lines(Identifiers& names) : names_(names) {}

  /// A stand-in for `text`, the code for `e`, to put into a larger text. When that is added, it
  /// becomes the code or a name for it.
  std::string part(const Expr& e, const std::string& text);
  /// The same stand-in, for where the code needs parentheses but a name does not.
  std::string in_parentheses(const std::string& part);

  void add(const std::string& line);
  void add_let(const std::string& identifier, Type type, const std::string& value);
  void indent(int levels) { indent_ += 2 * levels; }

  std::string text() const { return out_.str(); }

 private:
  struct Part {
    Expr value;
    std::string text;
    bool has_parentheses = false;
  };

  std::string fitted(const std::string& text, int beside);

  Identifiers& names_;
  std::vector<Part> parts_;
  int indent_ = 0;
  std::ostringstream out_;
};

}  // namespace heddle::codegen
