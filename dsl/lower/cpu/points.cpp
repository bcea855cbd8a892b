// A mask that all lanes share takes no branch, which data would mispredict and which is slow to
// compile. It turns the access to some spare memory instead.
#include "dsl/lower/cpu/points.h"

#include "dsl/ir/host_values.h"
#include "dsl/lower/cpu/cpu.h"

namespace heddle::lower {
namespace {

struct Access {
  Expr index, mask;
};

Access diverted(const std::string& buffer, Type type, const Expr& offset, const Expr& mask,
                int spare_offset) {
  const Expr address = as(i64, bits_as(u64, variable(buffer, Halide::Handle())));
  const Expr spare = (variable(kSpareOnCpu, i64) + spare_offset - address) / type.bytes();
  const Expr all = const_true(type.lanes());
  if (is_const_one(mask)) return {offset, all};
  const auto* ramp = offset.as<Ramp>();
  if (ramp == nullptr || std::abs(constant_value(ramp->stride).value_or(0)) != 1)
    return {Select::make(mask, as(i64, offset), spread(spare, type.lanes())), all};

  Expr shared = const_true(), own = all;
  for (const Expr& part : conjuncts(mask)) {
    const auto* copies = part.as<Broadcast>();
    if (copies != nullptr) shared = both(shared, copies->value);
    if (copies == nullptr) own = both(own, part);
  }
  if (is_const_one(shared)) return {offset, own};
  return {Ramp::make(Select::make(shared, as(i64, ramp->base), spare), as(i64, ramp->stride),
                     ramp->lanes),
          own};
}

Expr as_load(const Expr& e) {
  const Call* load = as_call(e, Intrinsic::load);
  if (load == nullptr) return {};
  const auto [index, mask] =
      diverted(text_of(load), e.type(), load->args[0], load->args[1], kZerosInSpare);
  return make_load(e.type(), text_of(load), index, mask);
}

// A Ramp must stay in sight of its access.
Expr named(const Expr& e, Steps& steps) {
  if (is_const(e) || e.as<Variable>() != nullptr) return e;
  if (const auto* ramp = e.as<Ramp>())
    return Ramp::make(named(ramp->base, steps), named(ramp->stride, steps), ramp->lanes);
  return steps.let(fresh_name("t"), e);
}

}  // namespace

Expr as_expression(const Point& point) {
  Values all;
  for (const Write& write : point) all.insert(all.end(), {write.offset, write.mask, write.value});
  return bundle_of(all);
}

Point with_expression(Point point, const Expr& bundle) {
  const Values all = operands_of(bundle);
  for (size_t i = 0; i < point.size(); ++i)
    point[i] = {point[i].buffer, all[3 * i], all[3 * i + 1], all[3 * i + 2]};
  return point;
}

std::string fresh_name(const char* hint) {
  return unique_name(cat(hint, "#"));
}

Values evaluated(const Values& values, Steps& steps) {
  const ExprRule name = [&](const Expr& e) { return named(e, steps); };
  Values results = operands_of(with_shared_named(rewrite(bundle_of(values), as_load), name));
  for (Expr& result : results) result = name(result);
  return results;
}

Stmt performed(const Point& given) {
  Point point = given;
  for (Write& write : point) {
    const auto [index, mask] =
        diverted(write.buffer, write.value.type(), write.offset, write.mask, kSinkInSpare);
    write = {write.buffer, index, mask, write.value};
  }
  Steps steps;
  const Values values = evaluated(operands_of(as_expression(point)), steps);
  for (const Write& write : with_expression(point, bundle_of(values)))
    steps.add(make_store(write.buffer, write.value, write.offset, write.mask));
  return steps.nested();
}

Stmt counted(const Expr& begin, const Expr& end, const std::function<Stmt(const Expr&)>& body) {
  const Expr count = folded(cast(i32, is_const_zero(begin) ? end : end - begin));
  if (is_const_one(count)) return body(wide(begin));
  const std::string loop = fresh_name("k");
  return For::make(loop, 0, count, ForType::Serial, Halide::Partition::Never,
                   Halide::DeviceAPI::None, body(wide(begin) + cast(i64, variable(loop))));
}

}  // namespace heddle::lower
