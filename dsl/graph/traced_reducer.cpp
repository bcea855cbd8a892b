#include "dsl/graph/traced_reducer.h"

#include <array>

#include "dsl/ir/messages.h"
#include "dsl/ir/narrow_floats.h"
#include "dsl/ir/sealed.h"

namespace heddle::graph {

using namespace ir;

namespace {

using State = Reducer::State;

constexpr const char* kTerm = "reducer.term";
constexpr const char* kPosition = "reducer.position";
constexpr const char* kEarlier = "reducer.earlier";
constexpr const char* kLater = "reducer.later";

struct BuiltIn {
  const char* name;
  Reducer (*make)();
  size_t values;
};

// In the order of their tags.
constexpr std::array kBuiltIns{BuiltIn{"sum", Reducer::sum, 1}, BuiltIn{"prod", Reducer::prod, 1},
                               BuiltIn{"max", Reducer::max, 1}, BuiltIn{"min", Reducer::min, 1},
                               BuiltIn{"argmax", Reducer::argmax, 2}};

std::vector<Type> types_of(const State& state) {
  std::vector<Type> types;
  for (const Expr& value : state) types.push_back(value.defined() ? value.type() : Type());
  return types;
}

State variables_of(const std::vector<Type>& types, const char* name) {
  State variables;
  for (const Type type : types) variables.push_back(variable(cat(name, variables.size()), type));
  return variables;
}

void add_values(const char* name, const State& state, Substitution& values) {
  for (size_t i = 0; i < state.size(); ++i) values[cat(name, i)] = state[i];
}

// At once, so that the values go on sharing their parts.
State each_with(const State& state, const Substitution& values) {
  return operands_of(with_values(bundle_of(state), values));
}

// With the operands of each operation that commutes in one order.
Expr in_sorted_order(const Expr& root) {
  return rewrite(root, [](const Expr& e) {
    const Expr operation = opened(e);
    const std::vector<Expr> v = operands_of(operation);
    const bool commutes = operation.as<Add>() || operation.as<Mul>() || operation.as<Min>() ||
                          operation.as<Max>() || operation.as<And>() || operation.as<Or>() ||
                          operation.as<EQ>() || operation.as<NE>();
    if (!commutes) return Expr();
    return graph_less_than(v[1], v[0]) ? with_operands(operation, {v[1], v[0]}) : operation;
  });
}

}  // namespace

TracedReducer::TracedReducer(const std::string& user, const TupleReducer& reducer,
                             const std::vector<Type>& term_types)
    : is_commutative_(reducer.is_commutative) {
  if (!reducer.identity || !reducer.combine)
    refuse(user, ": its reducer needs an identity and a way to combine");
  const auto check_types = [&](const State& state) {
    if (state.empty() || types_of(state) != types_of(entered_) ||
        !std::all_of(state.begin(), state.end(), std::mem_fn(&Expr::defined)))
      refuse(user, ": its reducer's enter, identity and combine must give the same types");
  };
  rethrowing_halide_errors(user, [&] {
    const Values terms = variables_of(term_types, kTerm);
    check_types(entered_ = reducer.enter ? reducer.enter(terms, variable(kPosition)) : terms);
    const std::vector<Type> types = types_of(entered_);
    check_types(identity_ = reducer.identity(types));
    const State earlier = variables_of(types, kEarlier), later = variables_of(types, kLater);
    check_types(combined_ = reducer.combine(earlier, later));
    results_ = reducer.result ? reducer.result(earlier) : earlier;
    if (results_.empty() ||
        !std::all_of(results_.begin(), results_.end(), std::mem_fn(&Expr::defined)))
      refuse(user, ": its reducer's result is an undefined Expr");
    result_types_ = types_of(results_);

    // Judged by what it does, since a program may copy a built-in reducer and change a part.
    const auto is_alike = [&](const BuiltIn& built_in) {
      return built_in.values == earlier.size() &&
             graph_equal(bundle_of(built_in.make().combine(earlier, later)),
                         bundle_of(combined_)) &&
             graph_equal(built_in.make().result(earlier), as_one(results_));
    };
    tag_ = static_cast<Tag>(std::find_if(kBuiltIns.begin(), kBuiltIns.end(), is_alike) -
                            kBuiltIns.begin());
    for (State* part : {&entered_, &identity_, &combined_, &results_})
      *part = operands_of(without_fp8(bundle_of(*part)));
  });
}

State TracedReducer::enter(const Values& terms, const Expr& position) const {
  Substitution values{{kPosition, position}};
  add_values(kTerm, terms, values);
  return each_with(entered_, values);
}

State TracedReducer::combine(const State& earlier, const State& later) const {
  Substitution values;
  add_values(kEarlier, earlier, values);
  add_values(kLater, later, values);
  return each_with(combined_, values);
}

Values TracedReducer::results(const State& state) const {
  Substitution values;
  add_values(kEarlier, state, values);
  return each_with(results_, values);
}

const char* TracedReducer::name() const {
  return tag_ == Tag::custom ? "custom" : kBuiltIns[static_cast<size_t>(tag_)].name;
}

bool TracedReducer::is_symmetric() const {
  if (tag_ != Tag::custom) return true;
  const std::vector<Type> types = types_of(identity_);
  const State a = variables_of(types, "one"), b = variables_of(types, "other");
  return graph_equal(in_sorted_order(bundle_of(combine(a, b))),
                     in_sorted_order(bundle_of(combine(b, a))));
}

bool TracedReducer::takes_positions() const {
  return uses(bundle_of(entered_), kPosition);
}

std::vector<Expr> TracedReducer::combining() const {
  std::vector<Expr> all = combined_;
  all.insert(all.end(), results_.begin(), results_.end());
  all.insert(all.end(), identity_.begin(), identity_.end());
  return all;
}

TracedReducer TracedReducer::with_each(const std::function<Expr(const Expr&)>& change) const {
  TracedReducer changed = *this;
  for (State* state :
       {&changed.entered_, &changed.identity_, &changed.combined_, &changed.results_}) {
    for (Expr& value : *state) value = change(value);
  }
  return changed;
}

TupleReducer TracedReducer::as_reducer() const {
  TupleReducer whole = of_states();
  whole.enter = [*this](const Values& terms, const Expr& position) {
    return enter(operands_of(without_fp8(bundle_of(terms))), position);
  };
  whole.result = [*this](const State& state) {
    Values typed = results(state);
    for (size_t i = 0; i < typed.size(); ++i) typed[i] = from_stored(result_types_[i], typed[i]);
    return typed;
  };
  return whole;
}

TupleReducer TracedReducer::of_states() const {
  return {{},
          [*this](const std::vector<Type>&) { return identity_; },
          [*this](const State& earlier, const State& later) { return combine(earlier, later); },
          {},
          is_commutative_};
}

}  // namespace heddle::graph
