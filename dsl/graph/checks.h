// Checks of what users give to the functions of the DSL.
#pragma once

#include <heddle/tensor.h>

#include "dsl/support/refuse.h"

namespace heddle {

/// Turns a negative axis into its positive twin, and refuses one out of range.
int checked_axis(int axis, int rank, const std::string& subject);
Layout checked_layout(const Layout& layout, size_t rank, const std::string& subject);
void check_name(const std::string& name);
/// Throws if the requirement is false for every call.
void check_now(const Requirement& requirement);
/// Refuses a function that takes another number of coordinates than `axes`.
void check_arity(int arity, size_t axes, const std::string& subject);

}  // namespace heddle
