// The library's operators, as the command line names them.
#pragma once

#include "cli/options.h"

namespace heddle::cli {

/// The library's operators. A program may add its own before it runs the command line.
std::vector<Operator>& operators();
const Operator& find_operator(const std::string& name);

/// The tensor with this name, if it was given.
std::optional<Tensor> find_named(const std::vector<Tensor>& tensors, const std::string& name);

/// Refuses options that the operator does not have.
Instance instance_of(const Operator& op, const std::vector<Tensor>& tensors,
                     const Options& options);
/// The operator's tensors, then its run-time scalars, then its outputs.
std::vector<Argument> signature_of(const std::vector<Tensor>& tensors, const Instance& instance);

}  // namespace heddle::cli
