#include "dsl/graph/bounds/overflow.h"

#include <algorithm>
#include <cmath>

#include "dsl/graph/size_facts.h"
#include "dsl/ir/host_values.h"

namespace heddle::graph {
namespace {

using namespace ir;
using Parts = std::vector<Expr>;

// Up to here n + 1 and the like stay in int32, where proofs and gradients see through them.
constexpr double kUsualSize = INT32_MAX - (1 << 16);

bool is_promise(const Expr& e) {
  return Call::as_intrinsic(e, {Call::unsafe_promise_clamped}) != nullptr;
}

bool is_sum_or_product(const Expr& e) {
  return e.type() == i32 &&
         (e.as<Add>() != nullptr || e.as<Sub>() != nullptr || e.as<Mul>() != nullptr);
}

// The values that integers would take if nothing wrapped.
class Spans {
 public:
  explicit Spans(double largest_size) : largest_size_(largest_size) {}

  bool may_leave_int32(const Expr& e) {
    const Span span = of(e);
    // Halide moves constants across divisions: n / 8 + 1 may become (n + 8) / 8.
    const double scale = divisors_in(e);
    return span.least * scale < INT32_MIN || span.most * scale > INT32_MAX;
  }

 private:
  struct Span {
    double least, most;

    double size() const { return std::max(-least, most); }
  };

  static double divisors_in(const Expr& sum) {
    if (sum.as<Add>() == nullptr && sum.as<Sub>() == nullptr) return 1;
    double most = 1;
    for (const Expr& term : operands_of(sum)) {
      const auto* quotient = term.as<Div>();
      const int64_t divisor = quotient != nullptr ? constant_value(quotient->b).value_or(1) : 1;
      most = std::max({most, divisors_in(term), static_cast<double>(divisor)});
    }
    return most;
  }

  Span of(const Expr& e) {
    const auto known = known_.find(e);
    return known != known_.end() ? known->second : known_[e] = worked_out(e);
  }

  Span worked_out(const Expr& e) {
    const double count = std::ldexp(1, e.type().bits());
    const Span any = e.type().is_uint() ? Span{0, count - 1} : Span{-count / 2, count / 2 - 1};
    if (const auto* literal = e.as<IntImm>())
      return {static_cast<double>(literal->value), static_cast<double>(literal->value)};
    if (is_promise(e)) return {0, largest_size_};
    if (const auto* var = e.as<Variable>()) {
      if (!var->param.defined()) return e.type() == i32 ? Span{0, largest_size_ - 1} : any;
      const auto facts = stated_facts(var);
      return facts ? Span{1.0 * facts->least, std::min(1.0 * facts->most, largest_size_)} : any;
    }
    const std::vector<Expr> v = operands_of(e);
    if (!e.type().is_int() || e.type().bits() < 32 || v.empty() || v.back().type().is_float() ||
        e.as<Call>() != nullptr)
      return any;
    const Span a = of(v[e.as<Select>() != nullptr ? 1 : 0]), b = of(v.back());
    switch (e.node_type()) {
      case IRNodeType::Cast: return a;
      case IRNodeType::Add: return {a.least + b.least, a.most + b.most};
      case IRNodeType::Sub: return {a.least - b.most, a.most - b.least};
      case IRNodeType::Mul: {
        const auto [least, most] =
            std::minmax({a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most});
        return {least, most};
      }
      case IRNodeType::Div: {
        if (b.least < 0) return {-a.size(), a.size()};
        const double by = std::max(b.least, 1.0);
        return {std::min(std::floor(a.least / by), 0.0), std::max(a.most / by, 0.0)};
      }
      case IRNodeType::Mod: return {0, std::max(b.size() - 1, 0.0)};
      case IRNodeType::Min: return {std::min(a.least, b.least), std::min(a.most, b.most)};
      case IRNodeType::Max: return {std::max(a.least, b.least), std::max(a.most, b.most)};
      case IRNodeType::Select: return {std::min(a.least, b.least), std::max(a.most, b.most)};
      default: return any;
    }
  }

  double largest_size_;
  std::map<Expr, Span, Halide::ExprCompare> known_;
};

// The sums and products in `size` that may wrap, and that another kind of operation takes.
Parts wrapping_operands(const Expr& size, double largest_size) {
  Spans spans(largest_size);
  Parts parts;
  const auto look_under = [&](const Expr& e) {
    if (is_sum_or_product(e)) return;
    for (const Expr& operand : operands_of(e)) {
      if (is_sum_or_product(operand) && spans.may_leave_int32(operand)) parts.push_back(operand);
    }
  };
  walk(size, look_under, [](const Stmt&) {});
  return parts;
}

// The parts whose wrapping could take a coordinate past each of its bounds.
class Exposure {
 public:
  using Set = std::set<Expr, IRDeepCompare>;
  struct Sides {
    Set below, above;
  };

  const Sides& of(const Expr& e) {
    const auto known = known_.find(e);
    return known != known_.end() ? known->second : known_[e] = worked_out(e);
  }

 private:
  static bool wraps(const Expr& e) {
    return is_sum_or_product(e) || (e.type() == i32 && e.as<Cast>() != nullptr);
  }

  Sides worked_out(const Expr& e) {
    const auto* call = e.as<Call>();
    const bool is_confined = e.as<Mod>() != nullptr || is_promise(e) ||
                             Call::as_intrinsic(e, {Call::bitwise_and}) != nullptr;
    if (is_confined || e.type().bits() < 32 || e.type().is_float() ||
        (call != nullptr && !call->is_intrinsic()))
      return {};
    const bool is_min = e.as<Min>() != nullptr, is_max = e.as<Max>() != nullptr;
    Sides all;
    bool has_floor = false, has_ceiling = false;
    for (const Expr& operand : operands_of(e)) {
      Sides own = of(operand);
      if (!is_sum_or_product(e) && wraps(operand) && spans_.may_leave_int32(operand)) {
        own.below.insert(operand);
        own.above.insert(operand);
      }
      has_floor = has_floor || (is_max && own.below.empty());
      has_ceiling = has_ceiling || (is_min && own.above.empty());
      all.below.merge(own.below);
      all.above.merge(own.above);
    }
    if (has_floor) all.below.clear();
    if (has_ceiling) all.above.clear();
    return all;
  }

  Spans spans_{INT32_MAX};
  std::map<Expr, Sides, Halide::ExprCompare> known_;
};

}  // namespace

Expr widened(const Expr& e) {
  std::map<Expr, Expr, Halide::ExprCompare> known;
  const std::function<Expr(const Expr&)> wider = [&](const Expr& part) {
    Expr& result = known[part];
    if (result.defined()) return result;
    std::vector<Expr> operands = operands_of(part);
    const auto is_signed = [](const Expr& x) { return x.type() == i32 || x.type() == i64; };
    const auto is_followed = [&](const Expr& x) { return is_signed(x) || x.type().is_bool(); };
    const bool is_arithmetic =
        part.node_type() >= IRNodeType::Add && part.node_type() <= IRNodeType::Select;
    if (part.as<Cast>() != nullptr && is_signed(part) && is_signed(operands[0]))
      return result = wider(operands[0]);
    if (!is_arithmetic || !std::all_of(operands.begin(), operands.end(), is_followed))
      return result = part.type().is_bool() ? part : wide(part);
    for (Expr& operand : operands) operand = wider(operand);
    return result = with_operands(part, operands);
  };
  return wider(e);
}

Expr exact(const Expr& size) {
  if (wrapping_operands(size, kUsualSize).empty()) return size;
  return folded(Halide::cast(size.type(), widened(size)));
}

std::vector<Expr> parts_near_the_limit(const Expr& size) {
  return wrapping_operands(size, INT32_MAX);
}

std::vector<Expr> unguarded_parts(const Expr& coordinate) {
  Exposure::Sides sides = Exposure().of(coordinate);
  sides.below.merge(sides.above);
  return {sides.below.begin(), sides.below.end()};
}

Requirement fits_int32(const std::string& subject, const Expr& least, const Expr& most,
                       const Expr& is_reached) {
  return {!is_reached || (least >= INT32_MIN && most <= INT32_MAX),
          cat(subject, " overflows int32 on the way, at {}; cast its operands to i64"),
          {Halide::select(most > INT32_MAX, most, least)}};
}

}  // namespace heddle::graph
