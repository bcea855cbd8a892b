// Halide's messages and names, as a user should see them.
#pragma once

#include <heddle/types.h>

#include "dsl/support/refuse.h"

namespace heddle {

/// A message of Halide's, with tensors and coordinates as the user wrote them, and no long code.
std::string in_users_words(const std::string& message);

/// The part of a variable's or a buffer's name that means something to a reader.
std::string hint_of(const std::string& name);

/// Halide's exceptions are no std::exception, and show as an empty message in a notebook.
template <typename Body>
auto rethrowing_halide_errors(const std::string& subject, const Body& body) {
  try {
    return body();
  } catch (const Halide::Error& error) {
    refuse(subject, ": ", in_users_words(error.what()));
  }
}

}  // namespace heddle
