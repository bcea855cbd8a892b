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

Expr loaded(Type type, const std::string& buffer, const Expr& offset, const Expr& given) {
  const auto [index, mask] = diverted(buffer, type, offset, given, kZerosInSpare);
  return make_load(type, buffer, index, mask);
}

// Dense vectors from the first lane's element to the last one's. An element between two lanes is
// loaded only if both are.
Expr picked_from_dense(Type type, const std::string& buffer, const Ramp& ramp, const Expr& mask) {
  const int lanes = ramp.lanes, stride = static_cast<int>(constant_value(ramp.stride).value());
  const int last = (lanes - 1) * stride + 1 - lanes;
  Values parts;
  std::vector<int> picks(lanes);
  for (int part = 0; part < stride; ++part) {
    const int start = std::min(part * lanes, last);
    std::vector<int> before, after;
    for (int place = start; place < start + lanes; ++place) {
      before.push_back(place / stride);
      after.push_back((place + stride - 1) / stride);
      if (place % stride == 0) picks[place / stride] = part * lanes + place - start;
    }
    Expr own = const_true(lanes);
    for (const Expr& each : conjuncts(mask)) {
      own = both(own, each.as<Broadcast>() != nullptr
                          ? each
                          : Shuffle::make({each}, before) && Shuffle::make({each}, after));
    }
    parts.push_back(loaded(type, buffer, Ramp::make(ramp.base + start, wide(1), lanes), own));
  }
  return Shuffle::make(parts, picks);
}

Expr as_load(const Expr& e) {
  const Call* load = as_call(e, Intrinsic::load);
  if (load == nullptr) return {};
  const auto* ramp = load->args[0].as<Ramp>();
  if (ramp != nullptr && is_short_stride(ramp->stride))
    return picked_from_dense(e.type(), text_of(load), *ramp, load->args[1]);
  return loaded(e.type(), text_of(load), load->args[0], load->args[1]);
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

bool is_short_stride(const Expr& stride) {
  constexpr int kLongest = 4;
  const int64_t known = constant_value(stride).value_or(0);
  return known > 1 && known <= kLongest;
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
