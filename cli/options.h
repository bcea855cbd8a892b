// The text of --set, --knob and --arg.
#pragma once

#include <heddle/schedule.h>

#include <map>

#include "runtime/text.h"

namespace heddle::cli {

template <typename... Parts>
[[noreturn]] void refuse_value(const Parts&... parts) {
  fail(HEDDLE_ERROR_ARGUMENT, parts...);
}

/// `subject` names the text in errors.
int64_t parse_integer(const std::string& text, const std::string& subject,
                      int64_t least = INT64_MIN, int64_t most = INT64_MAX);
double parse_real(const std::string& text, const std::string& subject);

/// The trimmed items of "1, 2", "(1, 2)" or "[1, 2]".
std::vector<std::string> list_items(const std::string& text);
bool is_identifier(const std::string& text);

/// KEY=VALUE pairs.
class Options {
 public:
  explicit Options(const std::vector<std::string>& pairs);

  /// Refuses a key that is not among `known`.
  void allow_only(const std::vector<std::string>& known, const std::string& owner) const;
  const std::map<std::string, std::string>& all() const { return values_; }

  bool has(const std::string& key) const { return values_.count(key) > 0; }
  /// Refuses a missing key.
  const std::string& text(const std::string& key) const;
  int integer(const std::string& key) const;
  double real(const std::string& key, double otherwise) const;
  bool flag(const std::string& key, bool otherwise) const;
  /// The position of the value among `choices`, or 0 if there is none.
  int choice(const std::string& key, const std::vector<std::string>& choices) const;

  /// Whether a value that is given for a run-time scalar becomes a constant instead.
  bool fixes_scalars = false;

 private:
  std::map<std::string, std::string> values_;
};

/// A placeholder from "x=bf16[n,64,h,w]" or, with its axes' order in memory,
/// "x=bf16[n,64,h,w]:0,2,3,1".
Tensor parse_placeholder(const std::string& text);

}  // namespace heddle::cli
