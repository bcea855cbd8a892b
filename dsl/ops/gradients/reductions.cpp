// The gradient of the results is first taken back to the final state. From there, each value of the
// state goes back to the terms by the form of its own part of `combine`.
#include "dsl/ops/gradients/reductions.h"

#include <algorithm>

#include "dsl/graph/reads.h"

namespace heddle::autodiff {

using namespace ir;
using graph::TracedReducer;
using State = Reducer::State;

namespace {

enum class Form { sum, product, extreme, choice, moment, opaque };

bool is_welford(const TracedReducer& reducer, const State& a, const State& b) {
  const auto has_type = [&](const Expr& value) { return value.type() == a[0].type(); };
  return a.size() == 3 && a[0].type().is_float() && std::all_of(a.begin(), a.end(), has_type) &&
         graph_equal(bundle_of(reducer.combine(a, b)),
                     bundle_of(TupleReducer::mean_and_variance().combine(a, b)));
}

Form form_of(const TracedReducer& reducer, size_t which) {
  const State a = state_variables(reducer, "earlier"), b = state_variables(reducer, "later");
  if (reducer.tag() == TracedReducer::Tag::max || reducer.tag() == TracedReducer::Tag::min)
    return Form::extreme;
  if (which > 0 && is_welford(reducer, a, b)) return Form::moment;
  const Expr e = reducer.combine(a, b)[which];
  const Values v = operands_of(e);
  const auto has = [&](const Expr& side) {
    return v.size() >= 2 && (graph_equal(v.back(), side) || graph_equal(v.end()[-2], side));
  };
  if (!has(a[which]) || !has(b[which])) return Form::opaque;
  switch (e.node_type()) {
    case IRNodeType::Add: return Form::sum;
    case IRNodeType::Mul: return Form::product;
    case IRNodeType::Min:
    case IRNodeType::Max: return Form::extreme;
    case IRNodeType::Select: return Form::choice;
    default: return Form::opaque;
  }
}

// Each value starts from its own constant, and has its own operation.
TupleReducer side_by_side(const Values& identity, const std::vector<bool>& multiplies) {
  TupleReducer reducer;
  reducer.identity = [=](const std::vector<Type>&) { return identity; };
  reducer.combine = [=](State a, const State& b) {
    for (size_t i = 0; i < a.size(); ++i) a[i] = multiplies[i] ? a[i] * b[i] : a[i] + b[i];
    return a;
  };
  return reducer;
}

class Backward {
 public:
  Backward(const Combination& combination, const Outcomes& outcomes, Tape& tape)
      : c_(combination), outcomes_(outcomes), tape_(tape), state_(state_variables(c_.reducer)) {}

  void run() {
    const std::vector<std::optional<Gradient>> gradients = of_final_state();
    for (size_t i = 0; i < state_.size(); ++i) {
      if (!gradients[i] || form_of(c_.reducer, i) != Form::opaque) continue;
      if (!c_.in_general) refuse_without_rule(c_.name, "an opaque reducer");
      c_.in_general(gradients);
      return;
    }
    for (size_t i = 0; i < state_.size(); ++i) {
      if (gradients[i]) add_roots(i, *gradients[i]);
    }
    tape_.flow(c_.name, c_.terms, roots_);
  }

 private:
  std::vector<std::optional<Gradient>> of_final_state() {
    const Index here = coordinates_of(c_.results);
    std::vector<std::pair<Expr, Seed>> roots;
    for (size_t k = 0; k < outcomes_.size(); ++k) {
      if (const auto& gradient = outcomes_[k].gradient)
        roots.emplace_back(with_even_ties(c_.outputs[k], here), gradient->at(here));
    }
    const Values active = active_among(state_, c_.reducer, c_.entered, tape_);
    const auto is_source = [&](const Expr& e) {
      return position_among(active, e) >= 0 || tape_.is_active_read(e);
    };
    std::vector<std::optional<Gradient>> gradients(state_.size());
    for (auto [source, seed] : pull_back(c_.name, roots, is_source)) {
      seed.gradient = changed(seed.gradient, [&](const Expr& e) { return with_state(e, here); });
      if (const auto read = graph::as_read(source)) {
        tape_.add(read->tensor,
                  {c_.name, in_memory_order(c_.results, c_.layout), read->index, seed});
        continue;
      }
      gradients[position_among(state_, source)] = {
          map_over("grad_" + c_.name + "_state", c_.results, or_zero(seed.gradient), c_.layout),
          seed.is_masked || !seed.gradient.guard.empty()};
    }
    return gradients;
  }

  // An old value that ties with the greatest terms counts as one more of them.
  Expr with_even_ties(const Expr& root, const Index& here) {
    return rewrite(root, [&](const Expr& e) {
      if (e.as<Max>() == nullptr && e.as<Min>() == nullptr) return Expr();
      const Values v = operands_of(e);
      const int which = position_among(state_, v[1]);
      if (which < 0 || !graph::as_read(v[0]) || !e.type().is_float() ||
          form_of(c_.reducer, which) != Form::extreme)
        return Expr();
      const Expr count = cast(gradient_type(e.type()), ties(which)(here));
      const Expr mean = (widened(v[0]) + widened(v[1]) * count) / (count + 1);
      return select(v[0] == v[1], cast(e.type(), mean), e);
    });
  }

  // What the forward pass has stored is read, and the rest of the state is combined again.
  Expr with_state(const Expr& root, const Index& at) {
    return replace(root, [&](const Expr& e) {
      const int which = position_among(state_, e);
      for (size_t k = 0; k < outcomes_.size(); ++k) {
        if (outcomes_[k].tensor && (which >= 0 || e.type().bits() >= 32) && !is_const(e) &&
            graph_equal(e, c_.outputs[k]))
          return graph::read_of(*outcomes_[k].tensor, at);
      }
      if (which < 0) return Expr();
      if (Expr known = moment_at_hand(which, at); known.defined()) return known;
      if (states_.empty())
        states_ = c_.combined(c_.name + "_state", c_.reducer.of_states(), c_.entered);
      return states_[which](at);
    });
  }

  // The count and the mean of mean_and_variance need no pass of their own.
  Expr moment_at_hand(int which, const Index& at) const {
    if (which > 1 || !is_welford(c_.reducer, state_, state_variables(c_.reducer, "later")))
      return {};
    if (which == 0) {
      const bool is_known = c_.term_count.defined() && is_const_one(c_.entered[0]);
      return is_known ? cast(state_[0].type(), c_.term_count) : Expr();
    }
    const Expr mean = TupleReducer::mean_and_variance().result(state_)[0];
    const bool is_stored = outcomes_[0].tensor && graph_equal(c_.outputs[0], mean);
    return is_stored ? (*outcomes_[0].tensor)(at) : Expr();
  }

  Expr final_value(size_t which) { return with_state(state_[which], c_.destination); }

  Expr is_tie(size_t which) {
    const Expr& own = c_.entered[which];
    return own == final_value(which) || NE::make(own, own);
  }

  const Tensor& ties(size_t which) {
    if (ties_.count(which) == 0) {
      const Values one{cast(c_.number.type(), is_tie(which))};
      const TupleReducer sum = TupleReducer::of(Reducer::sum());
      ties_.emplace(which, c_.combined(c_.name + "_ties", sum, one)[0]);
    }
    return ties_.at(which);
  }

  Expr part_of_each_tie(size_t which, const Gradient& gradient) {
    const auto part = [&](const Index& i) {
      const Expr whole = wide_read(gradient.tensor, i);
      return whole / cast(whole.type(), ties(which)(i));
    };
    if (!c_.has_windows) return part(c_.destination);
    // Each element would otherwise count the ties of every window that it lies in.
    const graph::Output output =
        graph::make_output("grad_" + c_.name + "_part", extents_of(c_.results), c_.layout);
    const auto parts = graph::as_list(part, c_.results.size(), c_.name);
    return compute_all(output, output.shape, parts, graph::Map{true})[0](c_.destination);
  }

  // No zero is divided by. The sum of the zeros is 0, but it has the derivative that is needed.
  Expr product_of_others(size_t which) {
    const Expr own = widened(c_.entered[which]), is_zero = own == 0;
    const Expr zero = make_zero(own.type()), one = make_one(own.type());
    const Values terms{select(is_zero, one, own), cast(own.type(), is_zero),
                       select(is_zero, own, zero)};
    const Values all = graph::elements_at(
        c_.combined(c_.name + "_factors", side_by_side({one, zero, zero}, {true, false, false}),
                    terms),
        c_.destination);
    const Expr rest = all[0] / terms[0], zeros = all[1] - terms[1];
    return select(zeros == 0, rest, select(zeros == 1, rest * (all[2] - terms[2]), zero));
  }

  // The term's number goes through the same choices as its value.
  Expr is_chosen(size_t which) {
    const TracedReducer& inner = c_.reducer;
    TupleReducer reducer;
    reducer.identity = [&](const std::vector<Type>& types) {
      State state = inner.identity();
      state.push_back(make_const(types.back(), -1));
      return state;
    };
    reducer.combine = [&](const State& a, const State& b) {
      State state = inner.combine({a.begin(), a.end() - 1}, {b.begin(), b.end() - 1});
      const Values v = operands_of(state[which]);
      const bool keeps_first = graph_equal(v[1], a[which]);
      state.push_back(select(v[0], (keeps_first ? a : b).back(), (keeps_first ? b : a).back()));
      return state;
    };
    reducer.result = [](const State& state) { return Values{state.back()}; };
    Values terms = c_.entered;
    terms.push_back(c_.number);
    return c_.combined(c_.name + "_chosen", reducer, terms)[0](c_.destination) == c_.number;
  }

  void add_root(size_t which, Seed seed, const Expr& value) {
    Expr& gradient = seed.gradient.value;
    gradient = seed.is_masked && !value.same_as(gradient) ? absorbing_nan(value, gradient) : value;
    roots_.emplace_back(c_.entered[which], seed);
  }

  void add_roots(size_t which, const Gradient& gradient) {
    Seed seed = gradient.at(c_.destination, c_.guard);
    const Expr g = seed.gradient.value;
    const Form form = form_of(c_.reducer, which);
    if (form == Form::extreme || form == Form::choice)
      seed.gradient.guard.push_back({form == Form::choice ? is_chosen(which) : is_tie(which)});
    if (form == Form::moment) {
      if (tape_.varies(c_.entered[0])) refuse_without_rule(c_.name, "an opaque reducer");
      // The state is a count, a mean, and the sum of the squared distances from that mean.
      const Expr& count = c_.entered[0];
      add_root(1, seed,
               which == 1 ? g * count / final_value(0)
                          : g * count * 2 * (c_.entered[1] - final_value(1)));
      if (which == 2) add_root(2, seed, g);
    } else if (form == Form::extreme) {
      add_root(which, seed, part_of_each_tie(which, gradient));
    } else {
      add_root(which, seed, form == Form::product ? g * product_of_others(which) : g);
    }
  }

  const Combination& c_;
  const Outcomes& outcomes_;
  Tape& tape_;
  Values state_;
  std::vector<Tensor> states_;
  std::map<size_t, Tensor> ties_;
  std::vector<std::pair<Expr, Seed>> roots_;
};

}  // namespace

void pull_back_combination(const Combination& combination, const Outcomes& outcomes, Tape& tape) {
  Backward(combination, outcomes, tape).run();
}

Values state_variables(const TracedReducer& reducer, const std::string& name) {
  Values variables;
  for (const Expr& value : reducer.identity())
    variables.push_back(variable(cat(name, ".", variables.size()), value.type()));
  return variables;
}

int position_among(const Values& variables, const Expr& e) {
  for (size_t i = 0; e.as<Variable>() != nullptr && i < variables.size(); ++i) {
    if (graph_equal(variables[i], e)) return static_cast<int>(i);
  }
  return -1;
}

Values active_among(const Values& variables, const TracedReducer& reducer, const State& entered,
                    const Tape& tape) {
  const State next = reducer.combine(variables, variables);
  Values active;
  const auto is_active = [&](const Expr& e) { return position_among(active, e) >= 0; };
  for (bool grows = true; std::exchange(grows, false);) {
    for (size_t i = 0; i < variables.size(); ++i) {
      if (is_active(variables[i]) || !(tape.varies(entered[i]) || varies_with(next[i], is_active)))
        continue;
      active.push_back(variables[i]);
      grows = true;
    }
  }
  return active;
}

}  // namespace heddle::autodiff
