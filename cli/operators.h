// The library's operators, as the command line names them.
#pragma once

#include "cli/options.h"

namespace heddle::cli {

/// An operator applied to placeholders.
struct Instance {
  std::vector<Argument> scalars;
  std::vector<Argument> outputs;
};

struct Operator {
  struct Option {
    std::string name, help;
  };

  std::string name;
  std::vector<std::string> tensors;
  std::vector<Option> options;
  /// It takes element types that Heddle cannot compute with.
  bool only_moves_data = false;
  std::function<Instance(const std::vector<Tensor>& tensors, const Options& options)> define;
};

/// The library's operators. A program may add its own before it runs the command line.
std::vector<Operator>& operators();
const Operator& find_operator(const std::string& name);

/// The option `pads`. A name among them becomes a scalar of the instance.
std::vector<Expr> pads_option(const Options& options, Instance& instance);

/// The signature is the operator's tensors, then its run-time scalars, then its outputs.
Module build_operator(const Operator& op, const std::vector<Tensor>& tensors,
                      const Options& options, const Knobs& knobs, const Target& target);

}  // namespace heddle::cli
