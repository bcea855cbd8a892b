#include "dsl/lower/facts/index_facts.h"

#include <algorithm>
#include <numeric>

#include "dsl/ir/intrinsics.h"
#include "dsl/ir/sealed.h"

namespace heddle::lower {

namespace {

// A size as the rest of it, and the constant that is added to that.
std::pair<Expr, int64_t> with_constant_apart(const Expr& e) {
  if (const auto* conversion = e.as<Cast>()) return with_constant_apart(conversion->value);
  const std::vector<Expr> v = operands_of(e);
  const bool is_sum = e.as<Add>() != nullptr;
  const auto constant = is_sum || e.as<Sub>() != nullptr ? as_const_int(v[1]) : std::nullopt;
  if (!constant) return {e, 0};
  const auto [rest, inner] = with_constant_apart(v[0]);
  return {rest, inner + (is_sum ? *constant : -*constant)};
}

// Whether a guard on the same size, or on one a constant away, makes it a multiple or none.
std::optional<bool> by_guards(const Variant& variant, const Expr& size, int64_t n) {
  const auto [rest, constant] = with_constant_apart(size);
  for (const Expr& guard : variant.assumed(Assumption::multiple)) {
    const Mod* guarded = guard.as<EQ>()->a.as<Mod>();
    const auto [other, its_constant] = with_constant_apart(guarded->a);
    const int64_t step = std::gcd(n, constant_value(guarded->b).value());
    if (!equal(rest, other)) continue;
    if ((constant - its_constant) % step != 0) return false;
    if (step == n) return true;
  }
  return std::nullopt;
}

}  // namespace

IndexFacts::IndexFacts(const Stmt& s, Variant& variant)
    : variant_(variant), counters_{kThreadIndex, kBlockIndex} {
  for_each<LetStmt>(s, [&](const LetStmt* let) { define(let->name, let->value); });
  for_each<For>(s, [&](const For* loop) { counters_.insert(loop->name); });
}

const Expr* IndexFacts::value_of(const Expr& e) const {
  const auto* var = e.as<Variable>();
  const auto found = var != nullptr ? values_.find(var->name) : values_.end();
  return found == values_.end() ? nullptr : &found->second;
}

bool IndexFacts::is_nonnegative(const Expr& e) const {
  if (!e.type().is_int()) return e.type().is_uint() && e.type().bits() < 32;
  if (const auto constant = constant_value(e)) return *constant >= 0;
  if (const Expr* value = value_of(e)) return is_nonnegative(*value);
  if (const auto* var = e.as<Variable>()) {
    const auto* fact = std::get_if<rt::Op>(variant_.host().find(var->name));
    return counters_.count(var->name) > 0 || (fact != nullptr && fact->code == rt::Opcode::extent);
  }
  if (with_constant_apart(e).second < 0 && is_known_to_host(e)) return is_known_positive(e);
  // Narrower integers wrap around. So may a cast down of data, whose range is unknown.
  if (e.type().bits() < 32) return false;
  if (const Expr operation = opened(e); !operation.same_as(e))
    return (operation.as<Div>() != nullptr || !may_overflow(operation)) &&
           is_nonnegative(operation);
  const std::vector<Expr> v = operands_of(e);
  const auto holds = [&](const Expr& operand) { return is_nonnegative(operand); };
  switch (e.node_type()) {
    case IRNodeType::Mod: return true;
    case IRNodeType::Max: return holds(v[1]) || holds(v[0]);
    case IRNodeType::Select: return holds(v[1]) && holds(v[2]);
    case IRNodeType::Cast:
      return holds(v[0]) && (v[0].type().bits() <= e.type().bits() || !reads_data(v[0]));
    case IRNodeType::Add:
    case IRNodeType::Mul:
    case IRNodeType::Div:
    case IRNodeType::Min:
    case IRNodeType::Ramp:
    case IRNodeType::Broadcast: return std::all_of(v.begin(), v.end(), holds);
    default: return false;
  }
}

bool IndexFacts::is_known_positive(const Expr& size) const {
  const Expr is_positive = size >= 1;
  const std::vector<Expr> guards = variant_.assumed(Assumption::positive);
  return variant_.signature().size_facts.decide(is_positive).value_or(false) ||
         std::any_of(guards.begin(), guards.end(),
                     [&](const Expr& guard) { return equal(guard, is_positive); });
}

bool IndexFacts::reads_data(const Expr& e) const {
  if (const Expr* value = value_of(e)) return reads_data(*value);
  if (const auto* var = e.as<Variable>()) return variant_.is_scalar_argument(var);
  const std::vector<Expr> v = operands_of(e);
  return e.as<Load>() != nullptr ||
         std::any_of(v.begin(), v.end(), [&](const Expr& operand) { return reads_data(operand); });
}

// With `guards`, a host value counts as a multiple if a guard may say so.
bool IndexFacts::is_multiple(const Expr& e, int64_t n, std::vector<Expr>* guards) const {
  if (n == 1) return true;
  if (!e.type().is_int() || e.type().bits() < 32) return false;
  if (const auto constant = constant_value(e)) return *constant % n == 0;
  if (const Expr* value = value_of(e)) return is_multiple(*value, n, guards);
  // Wrapping around keeps a multiple of a power of two.
  if (const Expr operation = opened(e); !operation.same_as(e))
    return is_power_of_two(n) && is_multiple(operation, n, guards);
  if (guards != nullptr && is_multiple(e, n, nullptr)) return true;
  const bool is_scaled = e.as<Mul>() != nullptr && is_const(e.as<Mul>()->b);
  if (guards != nullptr && !is_scaled && variant_.host().can_evaluate(e)) {
    // A size is more often a multiple than its neighbour is, and only one of them can be.
    if (!by_guards(variant_, e, n).value_or(with_constant_apart(e).second % n == 0)) return false;
    const Expr guard = e % make_const(e.type(), n) == 0;
    if (!variant_.may_assume(guard, Assumption::multiple)) return false;
    guards->push_back(guard);
    return true;
  }
  const std::vector<Expr> v = operands_of(e);
  const auto holds = [&](const Expr& operand) { return is_multiple(operand, n, guards); };
  switch (e.node_type()) {
    case IRNodeType::Cast: return is_power_of_two(n) && holds(v[0]);
    case IRNodeType::Select: return holds(v[1]) && holds(v[2]);
    case IRNodeType::Add:
    case IRNodeType::Sub:
    case IRNodeType::Mod:
    case IRNodeType::Min:
    case IRNodeType::Max: return holds(v[0]) && holds(v[1]);
    case IRNodeType::Mul: {
      if (const auto factor = constant_value(v[1]))
        return is_multiple(v[0], n / std::gcd(n, *factor), guards);
      // Where rows are known not to be whole vectors, a guard on their number would seldom hold.
      const auto is_odd = [&](const Expr& factor) {
        return by_guards(variant_, factor, n) == false;
      };
      if (guards != nullptr && (is_odd(v[0]) || is_odd(v[1]))) return false;
      const size_t before = guards != nullptr ? guards->size() : 0;
      if (holds(v[1])) return true;
      if (guards != nullptr) guards->resize(before);
      return holds(v[0]);
    }
    default: return false;
  }
}

bool IndexFacts::assume_whole_rows(const Expr& first, const Expr& length, int n) {
  // Rows that are cropped are as likely to be whole vectors as the rows that they come from.
  const Expr guard = length % make_const(length.type(), n) == 0;
  if (with_constant_apart(length).second >= 0 || by_guards(variant_, length, n) ||
      !variant_.may_assume(guard, Assumption::multiple))
    return assume_multiples({first, length}, n);
  return assume_multiples({first}, n) && variant_.assume(guard, Assumption::multiple);
}

std::optional<int> IndexFacts::remainder_of(const Expr& e, int n) const {
  if (is_multiple(e, n)) return 0;
  for (int rest = 0; rest < n && is_known_to_host(e); ++rest) {
    if (by_guards(variant_, Sub::make(e, make_const(e.type(), rest)), n).value_or(false))
      return rest;
  }
  return std::nullopt;
}

bool IndexFacts::may_be_multiple(const Expr& e, int n) const {
  std::vector<Expr> guards;
  return is_multiple(e, n, &guards);
}

bool IndexFacts::assume_multiples(const std::vector<Expr>& values, int n) {
  std::vector<Expr> guards;
  for (const Expr& value : values) {
    if (!is_multiple(value, n, &guards)) return false;
  }
  for (const Expr& guard : guards) variant_.assume(guard, Assumption::multiple);
  return true;
}

}  // namespace heddle::lower
