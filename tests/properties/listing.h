// The C++ that repeats a trial. Its text is taken from the very expressions that the trial runs.
#pragma once

#include <heddle/heddle.h>

#include "runtime/text.h"

namespace heddle::test::pipelines {

/// A value, and the C++ that stands for it.
template <typename T>
struct Named : T {
  Named(const T& value, std::string code) : T(value), code(std::move(code)) {}

  std::string code;
};

template <typename T>
std::string spelling(const Named<T>& named) {
  return named.code;
}
std::string spelling(bool value);
std::string spelling(int value);
std::string spelling(const std::string& text);
std::string spelling(const std::vector<int>& values);
std::string spelling(Type type);
std::string spelling(BagMode mode);
std::string spelling(GpuAxis axis);
std::string spelling(Memory memory);
std::string spelling(OutOfRange outside);
std::string spelling(PadMode mode);
std::string spelling(Reduce reduce);
std::string spelling(ScanKind kind);
std::string spelling(Sum sum);
std::string spelling(Tail tail);

template <typename... Values>
std::vector<std::string> spellings(const Values&... values) {
  return {spelling(values)...};
}

/// The items as a vector of T, spelled as a list in braces.
template <typename T, typename Item>
Named<std::vector<T>> listed(const std::vector<Item>& items) {
  return {std::vector<T>(items.begin(), items.end()),
          cat("{", join(items, ", ", [](const Item& item) { return spelling(item); }), "}")};
}

/// `code`, with each of the variables in the list `names` replaced by its value.
std::string substituted(const std::string& code, const std::string& names,
                        const std::vector<std::string>& values);

template <typename Evaluate>
struct Written {
  std::string code;
  Evaluate evaluate;
};
template <typename Evaluate>
Written(std::string, Evaluate) -> Written<Evaluate>;

/// An expression and its text. `uses` lists, in parentheses, the local variables that it names.
#define HEDDLE_WRITTEN(uses, ...) \
  (Written{substituted(#__VA_ARGS__, #uses, spellings uses), [&] { return __VA_ARGS__; }})

/// Each line is added before it runs, so that the line which throws is the last.
class Listing {
 public:
  /// The name of the next variable.
  std::string next_name() const { return cat('v', variables_); }

  template <typename Evaluate>
  auto declare(const Written<Evaluate>& written) {
    const std::string name = next_name();
    ++variables_;
    add(cat("const auto ", name, " = ", written.code));
    return Named(written.evaluate(), name);
  }

  template <typename Evaluate>
  void run(const Written<Evaluate>& written) {
    add(written.code);
    written.evaluate();
  }

  void add(const std::string& statement) { text_ += cat("  ", statement, ";\n"); }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  int variables_ = 0;
};

}  // namespace heddle::test::pipelines
