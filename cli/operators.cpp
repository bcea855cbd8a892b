// Converts between the registry's entries and the Operators that heddle_add_operators sees.
#include "cli/operators.h"

#include <heddle/command.h>

#include <set>

namespace heddle::cli {
namespace {

struct LibraryDefinition {
  const registry::Entry* entry;

  Instance operator()(const std::vector<Tensor>& tensors, const Options& options) const {
    const registry::Applied applied = entry->define(tensors, options);
    return {applied.scalars, applied.outputs, {}, applied.values};
  }
};

Operator operator_of(const registry::Entry& entry) {
  return {entry.name,
          entry.tensors,
          entry.options,
          entry.only_moves_data,
          LibraryDefinition{&entry},
          entry.optional,
          entry.summary};
}

registry::Entry entry_of(const Operator& op) {
  const auto define = [op](const std::vector<Tensor>& tensors, const Options& options) {
    const Instance instance = op.define(tensors, options);
    return registry::Applied{instance.scalars, instance.outputs, instance.values,
                             instance.schedule};
  };
  return {op.name, op.summary, op.tensors, op.options, define, op.only_moves_data, op.optional};
}

bool is_of_the_library(const Operator& op) {
  return op.define.target<LibraryDefinition>() != nullptr;
}

}  // namespace

bool Operator::needs(const std::string& tensor) const {
  return entry_of(*this).needs(tensor);
}

registry::Entries program_operators() {
  std::vector<Operator> operators;
  for (const registry::Entry& entry : registry::library()) operators.push_back(operator_of(entry));
  heddle_add_operators(operators);

  // A program keeps its own operator when the library gains one of the same name.
  std::set<std::string> own;
  for (const Operator& op : operators) {
    if (!is_of_the_library(op)) own.insert(op.name);
  }
  registry::Entries entries;
  for (const Operator& op : operators) {
    if (!is_of_the_library(op) || own.count(op.name) == 0) entries.push_back(entry_of(op));
  }
  return entries;
}

registry::Entry find_operator(const std::string& name) {
  return registry::find(program_operators(), name);
}

registry::Entry requested_operator(const Request& request) {
  const registry::Entry named = find_operator(request.subject);
  return request.is_gradient ? registry::gradient_of(named) : named;
}

}  // namespace heddle::cli
