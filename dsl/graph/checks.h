// Checks of what users give to the functions of the DSL.
#pragma once

#include <heddle/reduce.h>

#include "dsl/support/refuse.h"

namespace heddle {

/// Turns a negative axis into its positive twin, and refuses one out of range.
int checked_axis(int axis, int rank, const std::string& subject);
Layout checked_layout(const Layout& layout, size_t rank, const std::string& subject);
void check_element_type(Type type, const std::string& subject);
/// Of what a user's function returned.
std::vector<Type> checked_types(const Values& values, const std::string& subject);
void check_name(const std::string& name);
/// Refuses no tensors, and tensors of several ranks.
std::vector<Requirement> have_one_shape(const std::string& subject,
                                        const std::vector<Tensor>& tensors);
/// TupleReducer::of, with a refusal in the name of `subject`.
TupleReducer as_tuple(const Reducer& reducer, const std::string& subject);
/// Throws if the requirement is false for every call.
void check_now(const Requirement& requirement);
/// Refuses a function that takes another number of coordinates than `axes`.
void check_arity(int arity, size_t axes, const std::string& subject);

}  // namespace heddle
