// Each step of a scan makes a state from the one before it and a term. The gradient of the state
// before is a linear function of the gradient of the state after, plus what the step's own results
// bring. Such functions compose, so a scan in the other direction gives all those gradients. Only
// the values of the state that have a gradient take part: a linear recurrence needs one.
#include "dsl/ops/gradients/scans.h"

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ops/gradients/reductions.h"

namespace heddle::autodiff {

using namespace ir;
using State = Reducer::State;
using Roots = std::vector<std::pair<Expr, Seed>>;

namespace {

// A state is an offset for each of `count` values, and then the entries of a matrix at `places`.
TupleReducer composing(int count, const std::vector<std::pair<int, int>>& places, bool is_masked) {
  const auto times = [=](const Expr& a, const Expr& b) {
    return is_masked ? absorbing_nan(absorbing_nan(a * b, a), b) : a * b;
  };
  TupleReducer affine;
  affine.identity = [=](const std::vector<Type>& types) {
    State state(count, make_zero(types[0]));
    for (const auto& [row, column] : places)
      state.push_back(make_const(types[0], row == column ? 1 : 0));
    return state;
  };
  affine.combine = [=](const State& first, const State& then) {
    State state(then.begin(), then.begin() + count);
    state.resize(then.size());
    for (size_t outer = 0; outer < places.size(); ++outer) {
      const auto [row, middle] = places[outer];
      state[row] += times(then[count + outer], first[middle]);
      for (size_t inner = 0; inner < places.size(); ++inner) {
        if (places[inner].first != middle) continue;
        const auto place =
            std::find(places.begin(), places.end(), std::pair(row, places[inner].second));
        const Expr term = times(then[count + outer], first[count + inner]);
        Expr& entry = state[count + (place - places.begin())];
        entry = entry.defined() ? entry + term : term;
      }
    }
    return state;
  };
  affine.result = [=](const State& state) { return Values(state.begin(), state.begin() + count); };
  affine.is_commutative = false;
  return affine;
}

class Backward {
 public:
  Backward(const graph::Node& node, const graph::ScannedAxes& axes, Tape& tape)
      : node_(node),
        axes_(axes),
        tape_(tape),
        reducer_(*node.reducer()),
        domain_(domain_of(node.axes, node.domain)),
        layout_(node.is<graph::Scan>() ? node.layout() : Layout()),
        entered_(term_state(node, node.body)),
        state_(state_variables(reducer_)),
        term_(state_variables(reducer_, "term")),
        active_(active_among(state_, reducer_, entered_, tape)),
        next_(reducer_.combine(state_, term_)) {
    // As in PyTorch's cummax and cummin, the later of two equal terms wins.
    for (size_t i = 0; active_.size() == 1 && i < next_.size(); ++i) {
      next_[i] = rewrite(next_[i], [&](const Expr& e) {
        const Values v = operands_of(e);
        if ((e.as<Max>() == nullptr && e.as<Min>() == nullptr) || !graph_equal(v[0], state_[i]))
          return Expr();
        const Expr stays = e.as<Max>() != nullptr ? v[0] > v[1] : v[0] < v[1];
        return select(stays || (NE::make(v[0], v[0]) && EQ::make(v[1], v[1])), v[0], v[1]);
      });
    }
  }

  void run(const Roots& roots) {
    // From here on, the state variables are the state before the step.
    Roots own;
    for (auto [source, seed] : by_state(roots)) {
      const int which = position_among(state_, source);
      if (!axes_.is_exclusive) {
        seed.gradient =
            changed(seed.gradient, [&](const Expr& e) { return with(e, state_, next_); });
      }
      own.emplace_back(axes_.is_exclusive ? source : next_[which], seed);
      is_masked_ = is_masked_ || seed.is_masked || !seed.gradient.guard.empty();
      include(which);
    }
    if (live_.empty()) return;

    const bool only_sums =
        std::all_of(slopes_.begin(), slopes_.end(),
                    [](const auto& slope) {
                      return slope.first.first == slope.first.second && is_const_one(slope.second);
                    }) &&
        slopes_.size() == live_.size();
    // Where the step adds, its own gradient can be a term of an inclusive sum.
    const bool is_included = only_sums && !axes_.is_exclusive;
    const std::vector<Tensor> later = gradients_from_later(own, only_sums, is_included);
    Roots after = axes_.is_exclusive || is_included ? Roots() : own;
    for (size_t i = 0; i < live_.size(); ++i) {
      const Gradient gradient{later[i], is_masked_ || !is_included};
      after.emplace_back(next_[live_[i]], gradient.at(coordinates_of(domain_)));
    }
    Roots of_terms;
    const auto is_term = [&](const Expr& e) {
      const int which = position_among(term_, e);
      return which >= 0 && tape_.varies(entered_[which]);
    };
    for (auto [source, seed] : pull_back(node_.name(), after, is_term)) {
      seed.gradient = changed(seed.gradient, [&](const Expr& e) { return with_values_known(e); });
      of_terms.emplace_back(entered_[position_among(term_, source)], seed);
    }
    tape_.flow(node_.name(), in_memory_order(domain_, layout_), of_terms);
  }

 private:
  static Expr with(const Expr& root, const Values& variables, const Values& values) {
    return replace(root, [&](const Expr& e) {
      const int which = position_among(variables, e);
      return which >= 0 ? values[which] : Expr();
    });
  }

  Roots by_state(const Roots& roots) const {
    return pull_back(node_.name(), roots,
                     [&](const Expr& e) { return position_among(active_, e) >= 0; });
  }

  // Gives its position among the values that have a gradient, and takes in those that it needs.
  int include(int which) {
    const auto place =
        static_cast<int>(std::find(live_.begin(), live_.end(), which) - live_.begin());
    if (place < static_cast<int>(live_.size())) return place;
    live_.push_back(which);
    const Seed unit{{{}, make_one(gradient_type(next_[which].type()))}};
    for (const auto& [source, slope] : by_state({{next_[which], unit}})) {
      const int row = include(position_among(state_, source));
      slopes_[{row, place}] = or_zero(slope.gradient);
      is_masked_ = is_masked_ || !slope.gradient.guard.empty();
    }
    return place;
  }

  // The diagonal, and each place that a product of the steps' matrices can fill.
  std::vector<std::pair<int, int>> places() const {
    const auto count = static_cast<int>(live_.size());
    std::set<std::pair<int, int>> all;
    for (const auto& [place, slope] : slopes_) all.insert(place);
    for (int middle = 0; middle < count; ++middle) {
      all.emplace(middle, middle);
      for (int row = 0; row < count; ++row) {
        for (int column = 0; column < count; ++column) {
          if (all.count({row, middle}) > 0 && all.count({middle, column}) > 0)
            all.emplace(row, column);
        }
      }
    }
    return {all.begin(), all.end()};
  }

  std::vector<Tensor> gradients_from_later(const Roots& own, bool only_sums, bool is_included) {
    Type type = f32;
    for (const int which : live_) type = state_[which].type() == f64 ? Type(f64) : type;
    Values terms(live_.size(), make_zero(type));
    for (const auto& [source, seed] : by_state(own))
      terms[include(position_among(state_, source))] = cast(type, or_zero(seed.gradient));
    const auto count = static_cast<int>(terms.size());
    TupleReducer reducer = composing(count, places(), is_masked_);
    if (only_sums) {
      reducer = adding(count, type);
    } else {
      for (const auto& place : places())
        terms.push_back(slopes_.count(place) > 0 ? cast(type, slopes_[place]) : make_zero(type));
    }
    return scanned("grad_" + node_.name() + "_state",
                   operands_of(with_values_known(bundle_of(terms))), reducer,
                   {axes_.first, axes_.end, !is_included, !axes_.is_reversed});
  }

  Expr with_values_known(const Expr& e) {
    if (before_.empty()) {
      TupleReducer states = reducer_.of_states();
      before_ = graph::elements_at(scanned(node_.name() + "_before", entered_, states,
                                           {axes_.first, axes_.end, true, axes_.is_reversed}),
                                   coordinates_of(domain_));
    }
    return with(with(e, state_, before_), term_, entered_);
  }

  std::vector<Tensor> scanned(const std::string& name, const Values& terms,
                              const TupleReducer& reducer, const graph::ScannedAxes& axes) const {
    const Values promised = operands_of(with_reads_promised(bundle_of(terms), domain_));
    const auto scan =
        graph::start_node(graph::make_output(name, node_.domain, layout_), node_.domain);
    const auto types =
        define_body(*scan, [&](const Index& i) { return at_point(promised, domain_, i); });
    define_combination(*scan, graph::Scan{{name, reducer, types}, axes});
    return graph::tensors_of(scan);
  }

  const graph::Node& node_;
  graph::ScannedAxes axes_;
  Tape& tape_;
  const graph::TracedReducer& reducer_;
  Domain domain_;
  Layout layout_;
  State entered_, state_, term_, active_, next_, before_;
  std::vector<int> live_;
  // By positions in `live_`: how the value after the step, second, changes with one before it.
  std::map<std::pair<int, int>, Expr> slopes_;
  bool is_masked_ = false;
};

}  // namespace

void pull_back_scan(const graph::Node& node, const graph::ScannedAxes& axes, const Roots& roots,
                    Tape& tape) {
  Backward(node, axes, tape).run(roots);
}

}  // namespace heddle::autodiff
