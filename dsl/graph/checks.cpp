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
