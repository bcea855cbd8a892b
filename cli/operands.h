// An operator's tensors, from a file or from --arg.
#pragma once

#include <heddle/tune.h>

#include "cli/commands.h"
#include "cli/safetensors.h"
#include "dsl/ops/registry/parse.h"

namespace heddle::cli {

using registry::Entry;
using registry::Options;
using registry::parse_architecture;
using registry::refuse_value;

/// An operator with the tensors of a file. They have constant sizes, unless --arg declares them.
struct Operands {
  Operands(const Entry& op, const Request& request, const std::string& path);

  Tunable tunable;
  std::vector<Tensor> placeholders;
  std::vector<Value> inputs;
  std::vector<StoredArray> stored;
};

std::vector<Tensor> declared_placeholders(const Entry& op, const Request& request);
Knobs knobs_of(const std::vector<std::string>& pairs);
Value scalar_value(Type type, const std::string& name, const std::string& text);

}  // namespace heddle::cli
