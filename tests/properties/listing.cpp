#include "tests/properties/listing.h"

#include <cctype>
#include <map>

namespace heddle::test::pipelines {
namespace {

template <typename Enum>
std::string enumerator(const char* scope, const std::vector<const char*>& names, Enum value) {
  return cat(scope, names.at(static_cast<size_t>(value)));
}

bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

// Whole words, and the other characters one by one.
std::vector<std::string> tokens_of(const std::string& code) {
  std::vector<std::string> tokens;
  for (const char letter : code) {
    if (tokens.empty() || !is_in_word(letter) || !is_in_word(tokens.back().back()))
      tokens.emplace_back();
    tokens.back() += letter;
  }
  return tokens;
}

}  // namespace

std::string spelling(bool value) {
  return value ? "true" : "false";
}

std::string spelling(int value) {
  return cat(value);
}

std::string spelling(const std::string& text) {
  return cat('"', text, '"');
}

std::string spelling(const std::vector<int>& values) {
  return cat("std::vector<int>{", join(values, ", "), "}");
}

std::string spelling(Type type) {
  return type.is_bool() ? "boolean" : type_name(type);
}

std::string spelling(BagMode mode) {
  return enumerator("BagMode::", {"sum", "mean", "max"}, mode);
}

std::string spelling(GpuAxis axis) {
  return enumerator("",
                    {"block_x", "block_y", "block_z", "thread_x", "thread_y", "thread_z", "warp",
                     "lane", "cluster_block"},
                    axis);
}

std::string spelling(Memory memory) {
  return enumerator("Memory::", {"automatic", "shared", "registers"}, memory);
}

std::string spelling(OutOfRange outside) {
  return enumerator("OutOfRange::", {"dropped", "reported"}, outside);
}

std::string spelling(PadMode mode) {
  return enumerator("PadMode::", {"constant", "replicate", "reflect", "circular"}, mode);
}

std::string spelling(Reduce reduce) {
  return enumerator("Reduce::", {"sum", "prod", "mean", "amax", "amin"}, reduce);
}

std::string spelling(ScanKind kind) {
  return enumerator("ScanKind::", {"inclusive", "exclusive"}, kind);
}

std::string spelling(Sum sum) {
  return enumerator("Sum::", {"deterministic", "fp32_atomic", "bf16_atomic"}, sum);
}

std::string spelling(Tail tail) {
  return enumerator("Tail::", {"guard", "exact", "shift_inwards", "round_up", "one_tile", "align"},
                    tail);
}

std::string substituted(const std::string& code, const std::string& names,
                        const std::vector<std::string>& values) {
  std::map<std::string, std::string> value_of;
  auto value = values.begin();
  for (const std::string& token : tokens_of(names)) {
    if (is_in_word(token[0])) value_of[token] = *value++;
  }
  std::string result;
  for (const std::string& token : tokens_of(code)) {
    const bool is_member = !result.empty() && (result.back() == '.' || result.back() == ':');
    result += !is_member && value_of.count(token) > 0 ? value_of[token] : token;
  }
  return result;
}

}  // namespace heddle::test::pipelines
