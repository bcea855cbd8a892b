// Scans, checks of the data and atomic adds, for a CPU thread that visits the terms in order.
#include "dsl/ir/intrinsics.h"
#include "dsl/ir/steps.h"
#include "dsl/lower/cpu/cpu.h"

namespace heddle::lower {
namespace {

class CarryScans : public IRMutator {
 public:
  explicit CarryScans(const std::vector<Collective>& collectives) : collectives_(collectives) {}

  Stmt with_carries(const Stmt& s) {
    Stmt body = mutate(s);
    for (const auto& [name, type] : std::exchange(carries_, {})) {
      body = Allocate::make(name, type, MemoryType::Stack, {1}, const_true(), body);
    }
    return body;
  }

 private:
  using IRMutator::visit;

  Stmt visit(const For* op) override {
    return op->for_type == ForType::Parallel ? with_body(op, with_carries(op->body))
                                             : IRMutator::visit(op);
  }

  Stmt visit(const LetStmt* op) override {
    Steps steps;
    steps.let(op->name, expanded(op->value, steps));
    steps.add(mutate(op->body));
    return steps.nested();
  }

  Stmt visit(const Store* op) override {
    Steps steps;
    const Expr index = expanded(op->index, steps);
    const Expr mask = expanded(op->predicate, steps);
    steps.add(make_store(op->name, expanded(op->value, steps), index, mask));
    return steps.nested();
  }

  Expr expanded(const Expr& root, Steps& steps) {
    if (!contains<Call>(root, is_collective)) return root;
    return rewrite(substitute_in_all_lets(root), [&](const Expr& e) {
      if (const Call* other = as_call(e, Intrinsic::other_result))
        return results_.at(number_of(other)).at(number_of(other, 1));
      const Call* call = as_call(e, Intrinsic::scan);
      if (call == nullptr) return Expr();
      Values& results = results_[number_of(call)];
      if (results.empty()) results = advance(*call, steps);
      return results[0];
    });
  }

  Values advance(const Call& call, Steps& steps) {
    const Collective& scan = collectives_.at(number_of(&call));
    const TracedReducer& reducer = scan.reducer.value();
    auto [is_first, before, term] = scan_operands(call);
    // One long fp32 sum would stop growing at 2^24 terms, which the GPU's tiles do not.
    const bool widens = reducer.tag() == TracedReducer::Tag::sum && term[0].type() == f32;
    std::vector<std::string> carries;
    for (size_t i = 0; i < term.size(); ++i) {
      if (widens)
        std::tie(before[i], term[i]) = std::pair(cast(f64, before[i]), cast(f64, term[i]));
      const Type stored = term[i].type().is_bool() ? Type(u8) : term[i].type();
      carries.push_back(cat("carry.", number_of(&call), ".", i));
      carries_[carries.back()] = stored;
      const Expr carried = cast(term[i].type(), make_load(stored, carries.back(), 0));
      before[i] = steps.let(carries.back() + ".before", select(is_first, before[i], carried));
    }
    Reducer::State after =
        widens ? std::vector{before[0] + term[0]} : reducer.combine(before, term);
    for (size_t i = 0; i < after.size(); ++i) after[i] = steps.let(carries[i] + ".after", after[i]);
    for (size_t i = 0; i < after.size(); ++i)
      steps.add(make_store(carries[i], cast(carries_[carries[i]], after[i]), 0));
    const Reducer::State& state = scan.is_exclusive ? before : after;
    return widens ? Values{cast(f32, state[0])} : reducer.results(state);
  }

  const std::vector<Collective>& collectives_;
  std::map<std::string, Type> carries_;
  std::map<int64_t, Values> results_;
};

}  // namespace

Stmt expand_cpu_intrinsics(const Stmt& s, const std::vector<Collective>& collectives) {
  return rewrite(CarryScans(collectives).with_carries(s), [](const Expr& e) {
    const Call* call = as_call(e, Intrinsic::report_unless);
    if (call == nullptr) return Expr();
    const Expr& holds = call->args[0];
    const Expr has_failed = call->args[1] && !holds;
    // Halide takes two calls with the same arguments for one, and moves that out of both branches.
    std::vector<Expr> args{as(i32, has_failed)};
    args.insert(args.end(), call->args.begin() + 2, call->args.end());
    const Expr report =
        Call::make(Halide::Int(32, e.type().lanes()), kReportOnCpu, args, Call::Extern);
    const Expr reported =
        Call::make(report.type(), Call::if_then_else,
                   {has_failed, report, make_zero(report.type())}, Call::PureIntrinsic);
    return holds && reported == 0;
  });
}

Stmt expand_cpu_atomics(const Stmt& s) {
  return rewrite_statements(s, [](const Stmt& statement) {
    const auto* store = statement.as<Store>();
    const Call* add = store != nullptr ? as_call(store->value, Intrinsic::atomic_add) : nullptr;
    if (add == nullptr) return Stmt();
    const DLDataType dtype = dl_type(add->type.element_of());
    Steps steps;
    const Expr bits = steps.let(unique_name("t#"), bits_as(Halide::UInt(dtype.bits), add->args[0]));
    for (int lane = 0; lane < bits.type().lanes(); ++lane) {
      const auto own = [&](const Expr& e) {
        return e.type().is_vector() ? extract_lane(e, lane) : e;
      };
      const std::vector<Expr> args{variable(store->name, Halide::Handle()),
                                   cast(i64, own(store->index)), int{dtype.code}, int{dtype.bits},
                                   cast(u64, own(bits))};
      steps.add(IfThenElse::make(own(store->predicate),
                                 Evaluate::make(Call::make(i32, kAddOnCpu, args, Call::Extern))));
    }
    return steps.nested();
  });
}

}  // namespace heddle::lower
