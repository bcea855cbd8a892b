// The operators of this program.
#pragma once

#include <heddle/registry.h>

namespace heddle::cli {

/// The library's operators, as heddle_add_operators leaves them.
registry::Entries program_operators();
registry::Entry find_operator(const std::string& name);

}  // namespace heddle::cli
