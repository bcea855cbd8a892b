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

/// Replaces each {} in `message` with the next of `details`.
template <typename Range, typename Show>
std::string filled_in(std::string message, const Range& details, Show show) {
  for (const auto& detail : details) {
    const size_t at = message.find("{}");
    if (at != std::string::npos) message.replace(at, 2, cat(show(detail)));
  }
  return message;
}

template <typename... Parts>
[[noreturn]] void fail(heddle_result code, const Parts&... parts) {
  throw Error(code, cat(parts...));
}

}  // namespace heddle
