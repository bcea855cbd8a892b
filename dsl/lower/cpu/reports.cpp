// Checks of the data, and the atomic adds of hand-written pipelines, as calls to outside functions.
#include "dsl/ir/intrinsics.h"
#include "dsl/ir/steps.h"
#include "dsl/lower/cpu/cpu.h"

namespace heddle::lower {
namespace {

Expr in_first_lane(const Expr& mask, const Expr& value) {
  if (value.type().is_scalar()) return value;
  if (const auto* copies = value.as<Broadcast>()) return copies->value;
  const int lanes = mask.type().lanes();
  const Expr numbers = Ramp::make(0, 1, lanes);
  const Expr first = VectorReduce::make(VectorReduce::Min, select(mask, numbers, lanes), 1);
  return VectorReduce::make(VectorReduce::Add,
                            select(numbers == first, value, make_zero(value.type())), 1);
}

}  // namespace

Stmt expand_cpu_checks(const Stmt& s) {
  return rewrite(s, [](const Expr& e) {
    const Call* call = as_call(e, Intrinsic::report_unless);
    if (call == nullptr) return Expr();
    const Expr& holds = call->args[0];
    const Expr has_failed = call->args[1] && !holds;
    const int lanes = e.type().lanes();
    Values details(call->args.begin() + 2, call->args.end());
    for (Expr& detail : details) detail = in_first_lane(has_failed, detail);
    const Expr any = lanes > 1 ? VectorReduce::make(VectorReduce::Or, has_failed, 1) : has_failed;
    // Halide takes two calls with the same arguments for one, and moves that out of both branches.
    details.insert(details.begin(), as(i32, any));
    const Expr report = Call::make(i32, kReportOnCpu, details, Call::Extern);
    const Expr zero = Call::make(i32, Call::if_then_else, {any, report, 0}, Call::PureIntrinsic);
    return both(holds, zero == 0);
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
