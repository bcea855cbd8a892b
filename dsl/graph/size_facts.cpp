// A Size carries its facts as the estimate of its Halide parameter. Halide never sees that
// parameter, since lowering makes its own.
#include "dsl/graph/size_facts.h"

#include <numeric>

#include "dsl/ir/host_values.h"
#include "dsl/ir/ir.h"
#include "runtime/text.h"

namespace heddle {
namespace {

using namespace ir;
using Facts = graph::SizeFacts::OfOne;

bool has_facts(const Variable* size) {
  return size->param.defined() && !size->param.is_buffer() && size->param.estimate().defined() &&
         operands_of(size->param.estimate()).size() == 4;
}

Facts facts_of(const Variable* size) {
  if (!has_facts(size)) return {};
  const std::vector<Expr> stated = operands_of(size->param.estimate());
  const auto at = [&](int i) { return static_cast<int>(constant_value(stated[i]).value()); };
  return {at(0), at(1), at(2), at(3)};
}

Facts joined(const std::string& name, const Facts& old, const Facts& more) {
  const int64_t divisor = std::lcm<int64_t>(old.divisor, more.divisor);
  const int least = std::max(old.least, more.least), most = std::min(old.most, more.most);
  if (divisor > INT32_MAX || most / divisor * divisor < least) {
    refuse(name, ": no size lies from ", least, " to ", most,
           divisor > 1 ? cat(" and is a multiple of ", divisor) : "");
  }
  const int typical = more.typical >= 0 ? more.typical : old.typical;
  if (typical >= 0 && (typical < least || typical > most || typical % divisor != 0))
    refuse(name, ": its typical value, ", typical, ", breaks its bounds or its divisor");
  return {least, most, static_cast<int>(divisor), typical};
}

Size with_facts(const Size& size, const Facts& more) {
  const auto* old = size.as<Variable>();
  const Facts all = joined(old->name, facts_of(old), more);
  const Size stated(old->name);
  Halide::Parameter(stated.as<Variable>()->param)
      .set_estimate(bundle_of({all.least, all.most, all.divisor, all.typical}));
  return stated;
}

}  // namespace

Size Size::between(int least, int most) const {
  return with_facts(*this, {least, most});
}

Size Size::multiple_of(int divisor) const {
  if (divisor < 1) refuse(as<Variable>()->name, ": a divisor is at least 1, not ", divisor);
  return with_facts(*this, {0, INT32_MAX, divisor});
}

Size Size::typically(int value) const {
  if (value < 0) refuse(as<Variable>()->name, ": a typical value is at least 0, not ", value);
  return with_facts(*this, {0, INT32_MAX, 1, value});
}

namespace graph {

void mark_as_size(const Size& size) {
  Halide::Parameter(size.as<Variable>()->param).set_estimate(0);
}

std::optional<Facts> stated_facts(const Variable* var) {
  const bool is_size = !var->param.is_buffer() && var->param.estimate().defined();
  return is_size ? std::optional(facts_of(var)) : std::nullopt;
}

SizeFacts::SizeFacts(const std::vector<Tensor>& inputs) {
  for (const Tensor& input : inputs) {
    for_each<Variable>(bundle_of(input.shape()), [&](const Variable* size) {
      if (has_facts(size))
        facts_[size->name] = joined(size->name, facts_[size->name], facts_of(size));
    });
  }
}

std::optional<bool> SizeFacts::decide(const Expr& condition) const {
  if (const auto known = constant_value(condition)) return *known != 0;
  if (facts_.empty()) return std::nullopt;
  Scope<Interval> bounds;
  Scope<ModulusRemainder> multiples;
  for (const auto& [name, facts] : facts_) {
    bounds.push(name, {facts.least, facts.most});
    multiples.push(name, {facts.divisor, 0});
  }
  const Expr settled = simplify(condition, true, bounds, multiples);
  return is_const(settled) ? std::optional(is_const_one(settled)) : std::nullopt;
}

std::optional<bool> SizeFacts::typically(const Expr& condition) const {
  Substitution values;
  for (const auto& [name, facts] : facts_) {
    if (facts.typical >= 0) values[name] = facts.typical;
  }
  const std::optional<int64_t> known = constant_value(simplify(with_values(condition, values)));
  return known ? std::optional(*known != 0) : std::nullopt;
}

std::vector<Requirement> requirements_of_sizes(const Shape& shape) {
  std::vector<Requirement> all;
  for_each<Variable>(bundle_of(shape), [&](const Variable* var) {
    const Facts facts = facts_of(var);
    const Expr size = var;
    if (facts.least > 0 || facts.most < INT32_MAX) {
      all.push_back(
          {size >= facts.least && size <= facts.most,
           cat(var->name, " must lie from ", facts.least, " to ", facts.most, ", but is {}"),
           {size}});
    }
    if (facts.divisor > 1) {
      all.push_back({size % facts.divisor == 0,
                     cat(var->name, " must be a multiple of ", facts.divisor, ", but is {}"),
                     {size}});
    }
  });
  return all;
}

}  // namespace graph
}  // namespace heddle
