#include "dsl/graph/checks.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "dsl/ir/host_values.h"

namespace heddle {

void check_name(const std::string& name) {
  const auto allowed = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || c == '_');
  };
  if (name.empty() || !std::all_of(name.begin(), name.end(), allowed) ||
      std::isdigit(name[0]) != 0) {
    refuse("'", name, "' is not a name: use letters, digits and '_', with no digit first");
  }
}

void check_element_type(Type type, const std::string& subject) {
  const int bits = type.bits();
  const bool sized = bits == 8 || bits == 16 || bits == 32 || bits == 64;
  if (!type.is_scalar() || type.is_handle() || (type.is_bfloat() && bits > 16) ||
      (!sized && !type.is_bool())) {
    refuse(subject, ": ", type, " is not an element type");
  }
}

std::vector<Type> checked_types(const Values& values, const std::string& subject) {
  if (values.empty()) refuse(subject, ": its function returned no value");
  std::vector<Type> types;
  for (const Expr& value : values) {
    if (!value.defined()) refuse(subject, ": its function returned an undefined Expr");
    check_element_type(types.emplace_back(value.type()), subject);
  }
  return types;
}

int checked_axis(int axis, int rank, const std::string& subject) {
  if (axis < -rank || axis >= rank) {
    refuse(subject, ": axis ", axis, " is out of range for rank ", rank);
  }
  return axis < 0 ? axis + rank : axis;
}

Layout checked_layout(const Layout& layout, size_t rank, const std::string& subject) {
  Layout row_major(rank);
  std::iota(row_major.begin(), row_major.end(), 0);
  if (layout.empty()) return row_major;
  if (!std::is_permutation(layout.begin(), layout.end(), row_major.begin(), row_major.end())) {
    refuse(subject, ": the layout ", join(layout, ","), " must name each of its ", rank,
           " axes once");
  }
  return layout;
}

std::vector<Requirement> have_one_shape(const std::string& subject,
                                        const std::vector<Tensor>& tensors) {
  if (tensors.empty()) refuse(subject, " needs at least one tensor");
  const Tensor& first = tensors[0];
  std::vector<Requirement> all;
  for (auto other = tensors.begin() + 1; other != tensors.end(); ++other) {
    if (other->rank() != first.rank()) {
      refuse(subject, ": ", other->name(), " has rank ", other->rank(), ", but ", first.name(),
             " has ", first.rank());
    }
    for (int axis = 0; axis < first.rank(); ++axis) {
      all.push_back({other->size(axis) == first.size(axis),
                     cat(subject, ": ", other->name(), " has size {} on axis ", axis, ", but ",
                         first.name(), " has {}"),
                     {other->size(axis), first.size(axis)}});
    }
  }
  return all;
}

TupleReducer as_tuple(const Reducer& reducer, const std::string& subject) {
  if (!reducer.enter || !reducer.identity || !reducer.combine || !reducer.result)
    refuse(subject, ": its reducer needs all of enter, identity, combine and result");
  return TupleReducer::of(reducer);
}

void check_now(const Requirement& requirement) {
  if (!requirement.condition.defined() || !requirement.condition.type().is_bool()) {
    refuse("the condition of the requirement '", requirement.message, "' is not a bool");
  }
  if (ir::constant_value(requirement.condition) != 0) return;
  refuse(filled_in(requirement.message, requirement.details, ir::host_text));
}

void check_arity(int arity, size_t axes, const std::string& subject) {
  if (arity >= 0 && arity != static_cast<int>(axes))
    refuse(subject, " has ", axes, " axes, but its function takes ", arity, " coordinates");
}

}  // namespace heddle
