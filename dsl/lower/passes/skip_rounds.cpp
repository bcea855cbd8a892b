// A thread holds several vectors of a row, and where the row is shorter than its size class allows,
// some are off. A branch around the work on each vector skips those, spares the others a select for
// every lane, and lets them stay packed between the passes over the row. Their loads stay outside.
#include <algorithm>

#include "dsl/ir/narrow_floats.h"
#include "dsl/ir/steps.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

// Elements of 16 bits that a thread has registers for, once they are widened.
constexpr int kMostWidened = 56;

// Neighbouring stores that do nothing where `mask` is off.
struct Round {
  size_t first = 0;  // in the list of steps
  Expr mask;
  std::vector<Stmt> stores;
};

bool is_function(const Call* call) {
  return call->type.is_float() && !call->is_intrinsic() && !intrinsic_of(call);
}

bool is_dear(const Expr& e) {
  const auto* call = e.as<Call>();
  return e.type().is_vector() &&
         (call != nullptr ? is_function(call) : e.type().is_float() && e.as<Div>() != nullptr);
}

class Rounds {
 public:
  Rounds(const Stmt& body, Kernel& kernel, const std::set<std::string>& written)
      : k_(kernel),
        written_(written),
        steps_(Steps(body).list),
        has_odd_rows_(aligns_rows(kernel.variant.graph(), kernel.root)) {
    int held = 0;
    bool stores_vectors = false;
    for (const Step& step : steps_) {
      const auto* load = step.value.as<Load>();
      const auto* store = step.statement.as<Store>();
      held += load != nullptr && is_half(load->type) ? load->type.lanes() : 0;
      stores_vectors = stores_vectors || (store != nullptr && k_.is_global(store->name) &&
                                          store->index.as<Ramp>() != nullptr);
    }
    needs_fences_ = stores_vectors && held > kMostWidened;
    holds_weights_ = held > 2 * kMostWidened;
    for (size_t at = 0; at < steps_.size(); ++at) {
      if (steps_[at].is_let()) defined_at_[steps_[at].name] = at;
      if (const auto* store = steps_[at].statement.as<Store>()) note(*store, at);
    }
  }

  bool pays() const { return updates_a_state_ && !repeats_dear_work(); }

  Stmt branched() {
    Steps result;
    auto round = rounds_.begin();
    for (size_t at = 0; at < steps_.size(); ++at) {
      if (round == rounds_.end() || at != round->first) {
        result.list.push_back(steps_[at]);
        continue;
      }
      add_branch(*round, result);
      at += (round++)->stores.size() - 1;
    }
    return result.nested();
  }

 private:
  // The value of a let, if it would be the same at step `at`.
  const Expr* value_at(const Expr& e, size_t at) const {
    const auto* var = e.as<Variable>();
    const auto let = var != nullptr ? defined_at_.find(var->name) : defined_at_.end();
    if (let == defined_at_.end()) return nullptr;
    const auto may_change = [&](const Load* load) {
      if (Kernel::find(k_.registers, load->name) == nullptr) return written_.count(load->name) > 0;
      return std::any_of(&steps_[let->second], &steps_[at], [&](const Step& step) {
        return contains<Store>(step.statement,
                               [&](const Store* store) { return store->name == load->name; });
      });
    };
    const Expr& value = steps_[let->second].value;
    const auto has_effect = [](const Call* call) {
      return !call->is_pure() || intrinsic_of(call) == Intrinsic::report_unless;
    };
    return contains<Load>(value, may_change) || contains<Call>(value, has_effect) ? nullptr
                                                                                  : &value;
  }

  Expr resolved(const Expr& e, size_t at) const {
    const Expr* value = value_at(e, at);
    return value != nullptr ? resolved(*value, at) : e;
  }

  // The lanes in which a store changes a state; undefined if it is no such update.
  Expr mask_of_update(const Store& store, size_t at) const {
    const auto is_state = [&](const Expr& e) {
      const Expr value = resolved(e, at);
      const auto* old = value.as<Load>();
      return old != nullptr && old->name == store.name && equal(old->index, store.index) &&
             is_const_one(old->predicate);
    };
    const Expr value = resolved(store.value, at);
    if (const auto* choice = value.as<Select>(); choice != nullptr && is_state(choice->false_value))
      return spread(choice->condition, value.type().lanes());
    const std::vector<Expr> operands = operands_of(value);
    return std::any_of(operands.begin(), operands.end(), is_state) ? store.predicate : Expr();
  }

  void note(const Store& store, size_t at) {
    if (calls(&store, Intrinsic::report_unless)) return;
    const bool follows =
        !rounds_.empty() && rounds_.back().first + rounds_.back().stores.size() == at;
    Expr mask = store.predicate;
    if (Kernel::find(k_.registers, store.name) != nullptr && store.value.type().is_vector()) {
      mask = mask_of_update(store, at);
      if (!mask.defined()) return;
    } else if (!updates_a_state_ || !k_.is_global(store.name)) {
      return;
    }
    if (mask.type().is_vector()) mask = resolved(mask, at);
    if (needs_fences_ && is_const_one(mask) && mask.type().is_vector())
      mask = spread(hidden(variable(kThreadIndex)) < kWholeBlock, mask.type().lanes());
    if (is_const(mask) || (mask.type().is_vector() && mask.as<Broadcast>() == nullptr)) return;
    updates_a_state_ = true;
    // A mask that reads memory could differ after the store before.
    if (!follows || !equal(rounds_.back().mask, mask) ||
        contains<Load>(mask, [](const Load*) { return true; }))
      rounds_.push_back({at, mask, {}});
    rounds_.back().stores.emplace_back(&store);
  }

  // The lets that a branch works out for itself: arithmetic on vectors, and the gathers of
  // unaligned rows, which would each hold a register for every lane.
  const Expr* own_value(const Expr& e, const Round& round) const {
    const bool is_work =
        e.type().is_vector() || (round.mask.type().is_scalar() && e.type().is_float());
    const Expr* value = is_work ? value_at(e, round.first) : nullptr;
    // What the threads of a row have combined is there already.
    if (value != nullptr && e.type().is_scalar() && !contains<Call>(*value, is_function))
      return nullptr;
    const auto* load = value != nullptr ? value->as<Load>() : nullptr;
    if (load == nullptr || Kernel::find(k_.registers, load->name) != nullptr) return value;
    const bool is_gather = k_.access_width(load->name, load->type, load->alignment) == 1;
    const Storage* storage = k_.variant.storage_in(load->name);
    const bool is_cached = storage != nullptr && storage->shape.size() == 1;
    return ((has_odd_rows_ && is_gather) || holds_weights_) && is_cached && e.type().is_vector()
               ? value
               : nullptr;
  }

  bool repeats_dear_work() const {
    std::map<Expr, const Round*, IRGraphDeepCompare> first_in;
    bool repeats = false;
    for (const Round& round : rounds_) {
      std::map<std::string, Expr> done;
      const ExprRule written_out = [&](const Expr& e) {
        if (is_dear(e)) repeats = repeats || first_in.emplace(e, &round).first->second != &round;
        const Expr* value = own_value(e, round);
        if (value == nullptr) return Expr();
        Expr& known = done[e.as<Variable>()->name];
        return known.defined() ? known : known = rewrite(*value, written_out);
      };
      for (const Stmt& store : round.stores) rewrite(store, written_out);
    }
    return repeats;
  }

  void add_branch(const Round& round, Steps& outside) {
    const auto* uniform = round.mask.as<Broadcast>();
    const Expr is_on = uniform != nullptr ? uniform->value : round.mask;
    const auto is_stored = [&](const Load* load) {
      return std::any_of(round.stores.begin(), round.stores.end(),
                         [&](const Stmt& store) { return store.as<Store>()->name == load->name; });
    };
    Steps inside;
    Substitution copies;
    const ExprRule moved_in = [&](const Expr& e) -> Expr {
      if (equal(e, round.mask) || equal(e, is_on)) return const_true(e.type().lanes());
      // What all rounds share is worked out once, before the first.
      if (const auto* shared = e.as<Broadcast>()) {
        if (e.type().is_bool() || contains<Load>(e, is_stored)) return e;
        return spread(k_.named(outside, "t", shared->value), shared->lanes);
      }
      if (const auto* choice = e.as<Select>();
          choice != nullptr && is_const_one(replace(choice->condition, moved_in)))
        return replace(choice->true_value, moved_in);
      const Expr* value = own_value(e, round);
      if (value == nullptr) return {};
      const std::string& name = e.as<Variable>()->name;
      if (copies.count(name) == 0) {
        const Expr own = replace(*value, moved_in);
        copies[name] = is_const(own) ? own : inside.let(k_.fresh(name), own);
      }
      return copies.at(name);
    };
    std::vector<Stmt> stores;
    for (const Stmt& store : round.stores) stores.push_back(replace(store, moved_in));
    for (const Stmt& store : stores) inside.add(store);
    outside.add(IfThenElse::make(is_on, inside.nested()));
  }

  Kernel& k_;
  const std::set<std::string>& written_;
  std::vector<Step> steps_;
  // So much is held that a branch which is always taken pays, as it keeps the rounds packed.
  bool needs_fences_ = false;
  bool holds_weights_ = false;  // so many that even their whole vectors had better come late
  bool has_odd_rows_, updates_a_state_ = false;
  std::map<std::string, size_t> defined_at_;
  std::vector<Round> rounds_;
};

}  // namespace

Stmt skip_rounds(const Stmt& s, Kernel& k) {
  if (k.is_hand_written || k.collectives.empty()) return s;
  std::set<std::string> written;
  for_each<Store>(s, [&](const Store* store) { written.insert(store->name); });
  for (const LocalArray& array : k.shared) written.insert(array.name);
  const auto branched = [&](const Stmt& body) {
    Rounds rounds(body, k, written);
    return rounds.pays() ? rounds.branched() : body;
  };
  return without_unused_lets(branched(rewrite_statements(s, [&](const Stmt& statement) {
    const auto* loop = statement.as<For>();
    const bool has_rounds = loop != nullptr && !k.loops.at(loop->name).is_fold;
    return has_rounds ? with_body(loop, branched(loop->body)) : Stmt();
  })));
}

}  // namespace heddle::lower
