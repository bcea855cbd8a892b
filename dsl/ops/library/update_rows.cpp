#include <heddle/math.h>
#include <heddle/scan.h>

#include "dsl/ops/library/checked_bags.h"
#include "dsl/ops/library/operands.h"

namespace heddle {
namespace {

using Halide::cast;

// The entries of each distinct row, and the gradient that one of them brings.
class RowGradients {
 public:
  RowGradients(const std::string& name, const Tensor& table, const Bags& given, const Tensor& grad)
      : bags_(name, table, given),
        grad_(bags_.checked_gradient(grad)),
        owners_(bags_.owners(!carries_bags())),
        grouping(bags_.grouping ? *bags_.grouping : sorted(name, table)) {}

  Expr term(const Expr& position, const Expr& column) const {
    const Expr entry = carries_bags() ? Expr() : grouping.entry(position);
    const Expr bag = carries_bags() ? grouping.order(position) : owners_(entry);
    return cast(f32, bags_.weighted(entry, bags_.of_bag(grad_, bag, {column})));
  }

 private:
  // Without weights, all that is needed of an entry after its own sort is its bag.
  bool carries_bags() const { return !bags_.has_weights && !bags_.grouping; }

  Grouping sorted(const std::string& name, const Tensor& table) const {
    return group_by(name, bags_.segments.positions, table.size(0), [&](const Expr& entry) {
      Keyed keyed = bags_.keyed(entry);
      if (carries_bags()) keyed.value = owners_(entry);
      return keyed;
    });
  }

  ops::CheckedBags bags_;
  Tensor grad_, owners_;

 public:
  const Grouping grouping;
};

Tensor checked_state(const std::string& name, const Tensor& state, const Tensor& table) {
  if (state.type() != f32 && state.type() != bf16)
    refuse(name, ": ", state.name(), " must have dtype f32 or bf16, not ", type_name(state.type()));
  return ops::with_shape(name, state, state.rank() == 1 ? Shape{table.size(0)} : table.shape());
}

}  // namespace

std::vector<Tensor> update_rows(const std::string& name, const std::vector<Tensor>& state,
                                const Bags& bags, const Tensor& grad, const UpdateRule& rule,
                                const Rounding& rounding) {
  if (state.empty()) refuse(name, " needs a table to update");
  const RowGradients gradients(name, state[0], bags, grad);
  const Segments groups = gradients.grouping.segments();
  const Shape shape{groups.size, state[0].size(1)};
  const Tensor keys =
      compute("row", {groups.size}, [&](const Expr& g) { return gradients.grouping.key(g); });
  const auto in_table = [&](Index i) {
    i[0] = Halide::unsafe_promise_clamped(keys(i[0]), 0, state[0].size(0) - 1);
    return i;
  };
  const auto rounded = [&](size_t which, const Expr& value, const Index& i) {
    if (!rounding.is_stochastic || state.at(which).type() != bf16)
      return cast(state.at(which).type(), value);
    const Expr stream =
        random_word({rounding.seed, rounding.iter, static_cast<int>(which), keys(i[0])});
    return round_stochastically(cast(f32, value), random_word(stream, i.size() > 1 ? i[1] : 0));
  };

  const auto term = [&](const Expr& position, const Expr& column) {
    return gradients.term(position, column);
  };
  Rows rows{reduce_segments("gradient", groups, {shape[1]}, Reducer::sum(), term),
            {},
            [&](size_t which, const Tensor& values) {
              return compute("as_stored", values.shape(), [&](const Index& i) {
                return cast(f32, rounded(which, values(i), i));
              });
            }};
  for (const Tensor& tensor : state) {
    const Tensor checked = checked_state(name, tensor, state[0]);
    const auto old = [&](const Index& i) { return cast(f32, checked(in_table(i))); };
    // All of a row's threads need its one value, so it is read before any of them stores.
    rows.state.push_back(tensor.rank() == 1
                             ? materialize("old_" + tensor.name(), {groups.size}, old)
                             : compute("old_" + tensor.name(), shape, old));
  }

  const std::vector<NewRows> updated = rule(rows);
  if (updated.size() != state.size())
    refuse(name, ": the rule gives ", updated.size(), " results for ", state.size(),
           " state tensors");
  return place_into(name, state, shape, [&](const Expr& g, const Expr& column) {
    std::vector<Placed> entries;
    for (size_t which = 0; which < state.size(); ++which) {
      const auto& [values, when] = updated[which];
      const Index i = state[which].rank() == 1 ? Index{g} : Index{g, column};
      Expr is_stored = groups.length(g) > 0 && values != rows.state[which];
      if (when) is_stored = is_stored && cast(boolean, (*when)(g));
      if (i.size() == 1) is_stored = is_stored && column == 0;
      entries.push_back({is_stored, in_table(i), rounded(which, values(i), i)});
    }
    return entries;
  });
}

}  // namespace heddle
