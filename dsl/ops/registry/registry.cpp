#include <heddle/registry.h>

#include <algorithm>

#include "dsl/ops/registry/families.h"
#include "dsl/support/spelling.h"

namespace heddle::registry {

std::vector<Argument> Applied::signature(const std::vector<Tensor>& tensors) const {
  std::vector<Argument> arguments(tensors.begin(), tensors.end());
  arguments.insert(arguments.end(), scalars.begin(), scalars.end());
  for (const Argument& output : outputs) {
    const auto is_overwritten = [&](const Argument& other) {
      return output.input && other.input == output.input;
    };
    const auto place = std::find_if(arguments.begin(), arguments.end(), is_overwritten);
    if (place != arguments.end()) {
      *place = output;
    } else {
      arguments.push_back(output);
    }
  }
  return arguments;
}

bool Entry::needs(const std::string& tensor) const {
  return std::count(optional.begin(), optional.end(), tensor) == 0;
}

Applied Entry::apply(const std::vector<Tensor>& placeholders, const Options& given) const {
  std::vector<std::string> names;
  for (const Tensor& placeholder : placeholders) names.push_back(placeholder.name());
  std::vector<std::string> expected;
  for (const std::string& tensor : tensors) {
    if (needs(tensor) || find_named(placeholders, tensor)) expected.push_back(tensor);
  }
  if (names != expected)
    refuse_value(name, " takes the tensors (", join(expected, ", "), "), not (", join(names, ", "),
                 ")");
  std::vector<std::string> known;
  for (const Option& option : options) known.push_back(option.name);
  given.allow_only(known, name);
  return define(placeholders, given);
}

const Entries& library() {
  static const Entries all = [] {
    Entries entries;
    for (const auto family : {pad_and_mask_operators, index_operators, embedding_operators}) {
      for (Entry& entry : family()) entries.push_back(std::move(entry));
    }
    return entries;
  }();
  return all;
}

const Entry& find(const Entries& entries, const std::string& name) {
  std::vector<std::string> names;
  for (const Entry& entry : entries) {
    if (entry.name == name) return entry;
    names.push_back(entry.name);
  }
  refuse_value("there is no operator ", name, "; the choices are ", join(names, ", "),
               suggestion(name, names));
}

}  // namespace heddle::registry
