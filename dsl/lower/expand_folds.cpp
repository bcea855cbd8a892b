// A let that depends on a fold's index or state is taken out of the code and written into the
// steps that use it. What does not depend on them stays where it is, outside the loop.
#include <algorithm>

#include "dsl/lower/folds.h"
#include "dsl/lower/steps.h"

namespace heddle::lower {
namespace {

constexpr int kMostUnrolledSteps = 16;

using Fresh = std::function<std::string(const std::string&)>;
using Declare = std::function<Stmt(const std::string&, Type, const Stmt&)>;

// The scalar that all lanes hold, if they plainly do.
Expr narrowed(const Expr& e) {
  const auto* copies = e.as<Broadcast>();
  return copies != nullptr ? copies->value : e;
}

Expr greatest_lane(const Expr& e) {
  return e.type().is_scalar() ? e : VectorReduce::make(VectorReduce::Max, e, 1);
}

// Unrolling pays where the loads of one step need not wait for the step before.
int steps_at_once(const Fold& fold, int bytes_in_flight) {
  const auto is_state = [&](const Call* call) { return call->name == cat(kFoldState, ":", fold.id); };
  std::map<bool, int> bytes;  // of vectors and of scalars
  bool waits = false;
  const Expr step = fold.call();
  for_each<Load>(step, [&](const Load* load) {
    if (!is_inside_fold(load)) return;
    waits = waits || contains<Call>(load, is_state);
    const auto* ramp = load->index.as<Ramp>();
    const bool is_whole = ramp != nullptr && is_const_one(ramp->stride) && narrowed(load->predicate).type().is_scalar();
    // Each lane of a gather takes an instruction and an address, as a whole vector does.
    const int lane_bytes = is_whole || load->type.is_scalar() ? load->type.bytes() : 16;
    bytes[load->type.is_vector()] += lane_bytes * load->type.lanes();
  });
  if (waits || bytes.empty()) return 1;
  // Scalars beside vectors are mostly their coordinates, which are soon used up.
  const int each = std::max(bytes.rbegin()->second, 16);
  return std::clamp(bytes_in_flight / each, 1, kMostUnrolledSteps);
}

class ExpandFolds : public IRMutator {
 public:
  ExpandFolds(int bytes_in_flight, const Fresh& fresh, const Declare& declare)
      : bytes_in_flight_(bytes_in_flight), fresh_(fresh), declare_(declare) {}

 private:
  using IRMutator::visit;

  // The code before a statement, and the arrays that it needs.
  struct Preamble {
    Steps steps;
    std::vector<std::pair<std::string, Type>> arrays;
  };

  Stmt finished(Preamble& preamble, const Stmt& rest) const {
    preamble.steps.add(rest);
    Stmt s = preamble.steps.nested();
    for (const auto& [name, type] : preamble.arrays) s = declare_(name, type, s);
    return s;
  }

  Expr whole(const Expr& e) const {
    const auto is_part = [](const Call* call) { return starts_with(call->name, kFold); };
    const Expr filled = with_values(e, moved_);
    return contains<Call>(filled, is_part) ? substitute_in_all_lets(filled) : filled;
  }

  Stmt visit(const LetStmt* op) override {
    Preamble preamble;
    Expr value = whole(op->value);
    const bool is_inside = is_inside_fold(value);
    if (!is_inside) value = expanded(value, preamble);
    if (is_inside || as_marker(value, kDone) != nullptr) {
      moved_[op->name] = value;
    } else {
      preamble.steps.let(op->name, value);
    }
    const Stmt body = mutate(op->body);
    moved_.erase(op->name);
    return finished(preamble, body);
  }

  // Expands the operands together, since they may share a fold.
  Stmt with_expanded(const Values& operands, const std::function<Stmt(const Values&)>& make) {
    Preamble preamble;
    const Expr bundle = Call::make(i32, Call::bundle, operands, Call::PureIntrinsic);
    const Expr all = whole(bundle);
    if (all.same_as(bundle) && folds_in(all).empty()) return make(operands);
    return finished(preamble, make(named(expanded(all, preamble), preamble.steps)));
  }

  Stmt visit(const Store* op) override {
    return with_expanded({op->value, op->index, op->predicate}, [&](const Values& v) {
      return Store::make(op->name, v[0], v[1], op->param, v[2], op->alignment);
    });
  }

  Stmt visit(const Evaluate* op) override {
    return with_expanded({op->value}, [](const Values& v) { return Evaluate::make(v[0]); });
  }

  Stmt visit(const IfThenElse* op) override {
    return with_expanded({op->condition}, [&](const Values& v) {
      const Stmt then_case = mutate(op->then_case);
      return IfThenElse::make(v[0], then_case, mutate(op->else_case));
    });
  }

  // The operands of a bundle, with what they share in lets.
  Values named(const Expr& bundle, Steps& steps) const {
    Substitution renamed;
    Expr rest = common_subexpression_elimination(bundle);
    for (const Let* let = rest.as<Let>(); let != nullptr; let = rest.as<Let>()) {
      renamed[let->name] = steps.let(fresh_("t"), with_values(let->value, renamed));
      rest = Expr(let->body);
    }
    return operands_of(with_values(rest, renamed));
  }

  Expr expanded(const Expr& root, Preamble& preamble) {
    std::map<Expr, Expr, IRGraphDeepCompare> done;
    const ExprRule expand = [&](const Expr& e) {
      if (const Call* result = as_marker(e, kFoldResult)) {
        const Expr loop = replace(narrowed(result->args[0]), expand);
        return operands_of(loop).at(std::stoi(subject_of(result)));
      }
      std::optional<Fold> fold = as_fold(e);
      if (!fold) return Expr();
      Expr& results = done[e];
      if (results.defined()) return results;
      fold->count = replace(narrowed(fold->count), expand);
      for (Expr& value : fold->start) value = replace(value, expand);
      return results = marker(e.type(), kDone, "", write_loop(*fold, preamble));
    };
    return replace(root, expand);
  }

  static Expr all_lanes(Type type) {
    return type.is_scalar() ? Expr(0) : Ramp::make(0, 1, type.lanes());
  }
  static Type stored(Type type) { return type.is_bool() ? Halide::UInt(8, type.lanes()) : type; }

  Values write_loop(const Fold& fold, Preamble& preamble) {
    std::vector<std::string> arrays;
    const auto store = [&](const Values& values, Steps& steps) {
      for (size_t i = 0; i < arrays.size(); ++i) {
        const Type type = stored(values[i].type());
        steps.add(make_store(arrays[i], cast(type, values[i]), all_lanes(type)));
      }
    };
    const auto load = [&](Steps& steps) {
      Values values;
      for (size_t i = 0; i < arrays.size(); ++i) {
        const Type type = fold.start[i].type();
        const Expr value = cast(type, make_load(stored(type), arrays[i], all_lanes(type)));
        values.push_back(steps.let(fresh_("so_far"), value));
      }
      return values;
    };
    for (const Expr& value : fold.start) {
      arrays.push_back(fresh_("state"));
      preamble.arrays.emplace_back(arrays.back(), stored(value.type()));
    }
    store(fold.start, preamble.steps);
    const Expr count = preamble.steps.let(fresh_("count"), fold.count);

    const int at_once = steps_at_once(fold, bytes_in_flight_);
    const std::string round = fresh_("round");
    Preamble body;
    Values state = load(body.steps);
    for (int step = 0; step < at_once; ++step) {
      const Expr k = at_once == 1 ? variable(round) : variable(round) * at_once + step;
      const Values next = named(expanded(step_at(fold, k, state), body), body.steps);
      for (size_t i = 0; i < state.size(); ++i) {
        const bool is_sure = step == 0 && count.type().is_scalar();
        state[i] = body.steps.let(fresh_("so_far"),
                                  is_sure ? next[i] : select(k < count, next[i], state[i]));
      }
    }
    store(state, body.steps);
    const Expr most = greatest_lane(count);
    preamble.steps.add(For::make(round, 0, at_once == 1 ? most : (most - 1) / at_once + 1,
                                 ForType::Serial, Halide::Partition::Never, Halide::DeviceAPI::None,
                                 finished(body, Evaluate::make(0))));
    return load(preamble.steps);
  }

  static Expr step_at(const Fold& fold, const Expr& k, const Values& state) {
    return replace(Call::make(i32, Call::bundle, fold.next, Call::PureIntrinsic), [&](const Expr& e) {
      // The same tensor, read at a coordinate that it gave itself.
      if (const Call* twin = as_marker(e, kFold); twin != nullptr && subject_of(twin) == fold.id)
        return e;
      if (const Call* index = as_marker(e, kFoldIndex); index && subject_of(index) == fold.id)
        return k;
      const Call* part = as_marker(e, kFoldState);
      if (part == nullptr || subject_of(part) != fold.id) return Expr();
      return state.at(narrowed(part->args[0]).as<IntImm>()->value);
    });
  }

  static constexpr const char* kDone = "fold_done";  // (results...)

  int bytes_in_flight_;
  const Fresh& fresh_;
  const Declare& declare_;
  Substitution moved_;
};

}  // namespace

Stmt expand_folds(const Stmt& s, int bytes_in_flight, const Fresh& fresh, const Declare& declare) {
  return folds_in(s).empty() ? s : ExpandFolds(bytes_in_flight, fresh, declare).mutate(s);
}

}  // namespace heddle::lower
