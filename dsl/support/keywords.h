#pragma once

#include "runtime/text.h"

namespace heddle {

/// Of C or C++, or one of the macros that compilers define in lower case.
inline bool is_keyword(const std::string& word) {
  static const std::string keywords =
      " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t"
      " char16_t char32_t class co_await co_return co_yield compl concept const const_cast"
      " consteval constexpr constinit continue decltype default delete do double dynamic_cast else"
      " enum explicit export extern false float for friend goto if inline int linux long mutable"
      " namespace new noexcept not not_eq NULL nullptr operator or or_eq private protected public"
      " register reinterpret_cast requires restrict return short signed sizeof static"
      " static_assert static_cast struct switch template this thread_local throw true try typedef"
      " typeid typename typeof union unix unsigned using virtual void volatile wchar_t while xor"
      " xor_eq ";
  return keywords.find(cat(" ", word, " ")) != std::string::npos;
}

}  // namespace heddle
