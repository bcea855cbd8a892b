#include "dsl/graph/traced_reducer.h"

#include <array>

#include "dsl/ir/ir.h"
#include "dsl/ir/messages.h"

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

State variables_like(const State& state, const char* name) {
  State variables;
  for (const Expr& value : state)
    variables.push_back(variable(cat(name, variables.size()), value.type()));
  return variables;
}

void add_values(const char* name, const State& state, Substitution& values) {
  for (size_t i = 0; i < state.size(); ++i) values[cat(name, i)] = state[i];
}

// At once, so that the values go on sharing their parts.
State each_with(const State& state, const Substitution& values) {
  return operands_of(with_values(bundle_of(state), values));
}

}  // namespace

TracedReducer::TracedReducer(const std::string& user, const Reducer& reducer, Type term_type)
    : is_commutative_(reducer.is_commutative) {
  if (!reducer.enter || !reducer.identity || !reducer.combine || !reducer.result)
    refuse(user, ": its reducer needs all of enter, identity, combine and result");
  const auto check_types = [&](const State& state) {
    if (state.empty() || types_of(state) != types_of(entered_) ||
        !std::all_of(state.begin(), state.end(), std::mem_fn(&Expr::defined)))
      refuse(user, ": its reducer's enter, identity and combine must give the same types");
  };
  rethrowing_halide_errors(user, [&] {
    check_types(entered_ = reducer.enter(variable(kTerm, term_type), variable(kPosition)));
    check_types(identity_ = reducer.identity(types_of(entered_)));
    const State earlier = variables_like(entered_, kEarlier),
                later = variables_like(entered_, kLater);
    check_types(combined_ = reducer.combine(earlier, later));
    result_ = reducer.result(earlier);
    if (!result_.defined()) refuse(user, ": its reducer's result is an undefined Expr");

    // Judged by what it does, since a program may copy a built-in reducer and change a part.
    const auto is_alike = [&](const BuiltIn& built_in) {
      return built_in.values == earlier.size() &&
             graph_equal(bundle_of(built_in.make().combine(earlier, later)),
                         bundle_of(combined_)) &&
             graph_equal(built_in.make().result(earlier), result_);
    };
    tag_ = static_cast<Tag>(std::find_if(kBuiltIns.begin(), kBuiltIns.end(), is_alike) -
                            kBuiltIns.begin());
  });
}

State TracedReducer::enter(const Expr& term, const Expr& position) const {
  return each_with(entered_, {{kTerm, term}, {kPosition, position}});
}

State TracedReducer::combine(const State& earlier, const State& later) const {
  Substitution values;
  add_values(kEarlier, earlier, values);
  add_values(kLater, later, values);
  return each_with(combined_, values);
}

Expr TracedReducer::result(const State& state) const {
  Substitution values;
  add_values(kEarlier, state, values);
  return with_values(result_, values);
}

const char* TracedReducer::name() const {
  return tag_ == Tag::custom ? "custom" : kBuiltIns[static_cast<size_t>(tag_)].name;
}

bool TracedReducer::takes_positions() const {
  return uses(bundle_of(entered_), kPosition);
}

std::vector<Expr> TracedReducer::combining() const {
  std::vector<Expr> all = combined_;
  all.push_back(result_);
  all.insert(all.end(), identity_.begin(), identity_.end());
  return all;
}

TracedReducer TracedReducer::with_each(const std::function<Expr(const Expr&)>& change) const {
  TracedReducer changed = *this;
  for (State* state : {&changed.entered_, &changed.identity_, &changed.combined_}) {
    for (Expr& value : *state) value = change(value);
  }
  changed.result_ = change(result_);
  return changed;
}

Reducer TracedReducer::as_reducer() const {
  return {[*this](const Expr& term, const Expr& position) { return enter(term, position); },
          [*this](const std::vector<Type>&) { return identity_; },
          [*this](const State& earlier, const State& later) { return combine(earlier, later); },
          [*this](const State& state) { return result(state); }, is_commutative_};
}

}  // namespace heddle::graph
