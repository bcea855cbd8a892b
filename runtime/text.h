// Building messages, and throwing them.
#pragma once

#include <heddle/error.h>

#include <sstream>
#include <string>

namespace heddle {

template <typename... Parts>
std::string cat(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

template <typename Range, typename Show>
std::string join(const Range& items, const char* separator, Show show) {
  std::ostringstream out;
  const char* next = "";
  for (const auto& item : items) {
    out << next << show(item);
    next = separator;
  }
  return out.str();
}

template <typename Range>
std::string join(const Range& items, const char* separator) {
  return join(items, separator, [](const auto& item) -> const auto& { return item; });
}

template <typename... Parts>
[[noreturn]] void fail(heddle_result code, const Parts&... parts) {
  throw Error(code, cat(parts...));
}

}  // namespace heddle
