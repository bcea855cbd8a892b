// The library's operators, as the command line names them.
#pragma once

#include <heddle/accumulate.h>

#include "cli/options.h"

namespace heddle::cli {

/// An operator applied to placeholders.
struct Instance {
  std::vector<Argument> scalars;
  std::vector<Argument> outputs;
  /// What `heddle run` passes for the scalars that have a value.
  std::map<std::string, std::string> values = {};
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
  /// The tensors that may be left out. `define` then gets only the others.
  std::vector<std::string> optional = {};

  bool needs(const std::string& tensor) const;
};

/// The library's operators. A program may add its own before it runs the command line.
std::vector<Operator>& operators();
const Operator& find_operator(const std::string& name);

/// The tensor with this name, if it was given.
std::optional<Tensor> find_named(const std::vector<Tensor>& tensors, const std::string& name);

/// The option `pads`. A name among them becomes a scalar of the instance.
std::vector<Expr> pads_option(const Options& options, Instance& instance);
Sum sum_option(const Options& options);

/// The signature is the operator's tensors, then its run-time scalars, then its outputs.
struct Defined {
  std::vector<Argument> arguments;
  std::vector<Tensor> outputs;
  std::map<std::string, std::string> values;
};
Defined define_operator(const Operator& op, const std::vector<Tensor>& tensors,
                        const Options& options);

}  // namespace heddle::cli
