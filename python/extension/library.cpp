// The library's operators, bags and optimizers.
#include "python/extension/values.h"

namespace heddle::python {

HEDDLE_CHOICES(PadMode, "constant", "replicate", "reflect", "circular");
HEDDLE_CHOICES(Reduce, "sum", "prod", "mean", "amax", "amin");
HEDDLE_CHOICES(BagMode, "sum", "mean", "max");
HEDDLE_CHOICES(Decay, "none", "l2", "decoupled");
HEDDLE_CHOICES(StepMode, "none", "counter", "iter");

namespace {

struct Rule {
  UpdateRule function;
};

}  // namespace

HEDDLE_HANDLE(Rule, "an update rule");

template <>
struct Convert<Bags> {
  static Bags from_python(PyObject* object) {
    return {field<Tensor>(object, "indices"),
            field<std::optional<Tensor>>(object, "offsets"),
            field<std::optional<Tensor>>(object, "weights"),
            field<bool>(object, "include_last_offset"),
            field<std::optional<int>>(object, "padding_idx"),
            field<std::optional<Grouping>>(object, "grouping")};
  }
};

template <>
struct Convert<NewRows> {
  static NewRows from_python(PyObject* object) {
    return {field<Tensor>(object, "values"), field<std::optional<Tensor>>(object, "when")};
  }
};

namespace {

using Of = const Tensor&;
using Number = const Expr&;
using AsStored = decltype(Rows::as_stored);

Rule rule_of(const std::function<std::vector<NewRows>(Of, const std::vector<Tensor>&,
                                                      const AsStored&)>& function) {
  return {[function](const Rows& rows) {
    // Python could keep it longer than what it refers to lives.
    const auto lent = std::make_shared<AsStored>(rows.as_stored);
    return function(rows.gradient, rows.state,
                    [weak = std::weak_ptr(lent)](size_t which, Of values) {
                      if (const auto as_stored = weak.lock()) return (*as_stored)(which, values);
                      fail(HEDDLE_ERROR_BUILD, "as_stored may be called only while its rule runs");
                    });
  }};
}

void add_bags(const Functions& f) {
  f.add("group_bags", group_bags);
  f.add("embedding_bag", embedding_bag);
  f.add("embedding_bag_backward", embedding_bag_backward);
  f.add("update_rule", rule_of);
  f.add("apply_rule", [](const Rule& rule, Of gradient, const std::vector<Tensor>& state,
                         const std::function<Tensor(size_t, Of)>& as_stored) {
    std::vector<Tensor> values;
    std::vector<std::optional<Tensor>> when;
    for (const NewRows& rows : rule.function({gradient, state, as_stored})) {
      values.push_back(rows.values);
      when.push_back(rows.when);
    }
    return pack(values, when);
  });
  f.add("update_rows",
        [](const std::string& name, const std::vector<Tensor>& state, const Bags& bags, Of grad,
           const Rule& rule, bool is_stochastic, Number seed, Number iter) {
          return update_rows(name, state, bags, grad, rule.function, {is_stochastic, seed, iter});
        });
  f.add("rowwise_adagrad", [](Number lr, Number eps, Number weight_decay, Decay decay) {
    return Rule{rowwise_adagrad({lr, eps, weight_decay, decay})};
  });
  f.add("ensemble_rowwise_adagrad", [](Number lr, Number eps, Number momentum, Number step_ema,
                                       Number step_swap, Number step_start, Number iter,
                                       StepMode mode) {
    return Rule{
        ensemble_rowwise_adagrad({lr, eps, momentum, step_ema, step_swap, step_start, iter, mode})};
  });
}

}  // namespace

void add_library(const Functions& f) {
  using MaybeGrouping = const std::optional<Grouping>&;
  f.add("pad", [](Of x, const Values& pads, PadMode mode, double value) {
    return pad(x, pads, mode, value);
  });
  f.add("pad_with", [](Of x, const Values& pads, Number value) { return pad(x, pads, value); });
  f.add("pad_backward", pad_backward);
  f.add("cumsum", cumsum);
  f.add("masked_fill", [](Of x, Of mask, Number value) { return masked_fill(x, mask, value); });
  f.add("masked_scatter", masked_scatter);
  f.add("masked_select", [](Of x, Of mask, Number capacity) {
    const auto [values, count] = masked_select(x, mask, capacity);
    return pack(values, count);
  });
  f.add("masked_scatter_backward", [](Of grad, Of mask, Number source_size) {
    const auto [grad_x, grad_source] = masked_scatter_backward(grad, mask, source_size);
    return pack(grad_x, grad_source);
  });
  f.add("index_select", index_select);
  f.add("gather", gather);
  f.add("index_add", [](Of x, int dim, Of index, Of source, const algebra::Element& alpha, Sum sum,
                        MaybeGrouping grouping) {
    return index_add(x, dim, index, source, alpha.value, sum, grouping);
  });
  f.add("index_add_grouped",
        [](Of x, int dim, const Grouping& grouping, Of source, const algebra::Element& alpha) {
          return index_add(x, dim, grouping, source, alpha.value);
        });
  f.add("group_scatter", group_scatter);
  f.add("scatter", scatter);
  f.add("scatter_add", scatter_add);
  f.add("scatter_reduce", scatter_reduce);
  f.add("silu_of_tensor", [](Of x) { return silu(x); });
  add_bags(f);
}

}  // namespace heddle::python
