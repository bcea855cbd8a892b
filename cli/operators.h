// The operators of this program.
#pragma once

#include <heddle/registry.h>

#include "cli/commands.h"

namespace heddle::cli {

/// The library's operators, as heddle_add_operators leaves them.
registry::Entries program_operators();
registry::Entry find_operator(const std::string& name);
/// The one that the request names, or its gradient.
registry::Entry requested_operator(const Request& request);

}  // namespace heddle::cli
