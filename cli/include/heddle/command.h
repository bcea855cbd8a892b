// Gives your own operators the `heddle` command's ops, run, compile and tune. Define
// heddle_add_operators, and link Heddle::main.
#pragma once

#include <heddle/heddle.h>

namespace heddle::cli {

/// The KEY=VALUE pairs of --set.
using Options = registry::Options;

/// A registry::Applied whose schedule may be any function of the knobs.
struct Instance {
  std::vector<Argument> scalars;
  std::vector<Argument> outputs;
  Scheduler schedule = {};
  std::map<std::string, std::string> values = {};
};

/// Becomes a registry::Entry, which describes the fields.
struct Operator {
  using Option = registry::Option;

  std::string name;
  std::vector<std::string> tensors;
  std::vector<Option> options;
  bool only_moves_data = false;
  std::function<Instance(const std::vector<Tensor>& tensors, const Options& options)> define;
  std::vector<std::string> optional = {};
  std::string summary = {};

  bool needs(const std::string& tensor) const;
};

}  // namespace heddle::cli

/// `operators` holds the library's. One of yours replaces the library's of the same name.
void heddle_add_operators(std::vector<heddle::cli::Operator>& operators);
