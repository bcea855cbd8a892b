// Reads the text of options and of placeholders.
#pragma once

#include <heddle/tensor.h>

#include "runtime/text.h"

namespace heddle::registry {

template <typename... Parts>
[[noreturn]] void refuse_value(const Parts&... parts) {
  fail(HEDDLE_ERROR_ARGUMENT, parts...);
}

/// `subject` names the text in errors.
int64_t parse_integer(const std::string& text, const std::string& subject,
                      int64_t least = INT64_MIN, int64_t most = INT64_MAX);
double parse_real(const std::string& text, const std::string& subject);

/// 90 from "sm_90", "compute_90" or "9.0". Heddle uses no instruction that only "sm_90a" has, so
/// that is 90 too.
int parse_architecture(const std::string& text);

/// The trimmed items of "1, 2", "(1, 2)" or "[1, 2]".
std::vector<std::string> list_items(const std::string& text);
std::string trimmed(const std::string& text);
std::string lower_case(std::string text);
bool is_identifier(const std::string& text);

/// A placeholder from "x=bf16[n,64,h,w]" or, with its axes' order in memory,
/// "x=bf16[n,64,h,w]:0,2,3,1".
Tensor parse_placeholder(const std::string& text, const std::string& subject);

/// The tensor with this name, if it was given.
std::optional<Tensor> find_named(const std::vector<Tensor>& tensors, const std::string& name);

}  // namespace heddle::registry
