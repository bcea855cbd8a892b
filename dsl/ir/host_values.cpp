#include "dsl/ir/host_values.h"

#include <algorithm>

#include "dsl/ir/intrinsics.h"
#include "dsl/ir/messages.h"
#include "runtime/evaluator.h"

namespace heddle::ir {
namespace {

using rt::Opcode;

bool is_host_operation(const Expr& e) {
  if (!e.type().is_int_or_uint() || !e.type().is_scalar()) return false;
  if (const auto* call = e.as<Call>()) {
    const std::optional<Intrinsic> intrinsic = intrinsic_of(e);
    return intrinsic == Intrinsic::magic || intrinsic == Intrinsic::shift ||
           call->is_intrinsic(Call::abs);
  }
  if (e.as<Variable>() != nullptr || is_const(e)) return e.as<Cast>() == nullptr;
  // The host has only int64, so it cannot wrap around as narrow and unsigned types do.
  const bool wraps = e.type().is_uint() ? !e.type().is_bool() : e.type().bits() < 32;
  if (e.as<Cast>() != nullptr) return !wraps && !e.type().is_bool();
  return !wraps && e.node_type() >= IRNodeType::Add && e.node_type() <= IRNodeType::Select;
}

bool is_arithmetic_on(const Expr& e, const std::function<bool(const Variable*)>& is_known) {
  if (const auto* var = e.as<Variable>()) return is_host_operation(e) && is_known(var);
  if (!is_host_operation(e)) return false;
  const std::vector<Expr> operands = operands_of(e);
  return std::all_of(operands.begin(), operands.end(),
                     [&](const Expr& operand) { return is_arithmetic_on(operand, is_known); });
}

std::string operand_text(const Expr& e, const Expr& parent) {
  if (const auto* conversion = e.as<Cast>()) return operand_text(conversion->value, parent);
  const bool chains = e.node_type() == parent.node_type() && (e.as<Add>() || e.as<Mul>());
  const bool binds_tighter = parent.type().is_bool() && !e.as<And>() && !e.as<Or>();
  const bool bare = infix_of(e) == nullptr || constant_value(e) || chains || binds_tighter;
  return bare ? host_text(e) : cat("(", host_text(e), ")");
}

}  // namespace

void HostValues::define(const std::string& name, Definition definition) {
  definitions_.insert_or_assign(name, std::move(definition));
}

const HostValues::Definition* HostValues::find(const std::string& name) const {
  const auto found = definitions_.find(name);
  return found == definitions_.end() ? nullptr : &found->second;
}

bool HostValues::can_evaluate(const Expr& e) const {
  return is_arithmetic_on(e, [&](const Variable* var) { return find(var->name) != nullptr; });
}

rt::ValueId ProgramBuilder::push(const rt::Op& op) {
  const auto [at, is_new] = known_.try_emplace({op.code, op.a, op.b, op.c, op.constant},
                                               static_cast<rt::ValueId>(program_.size()));
  if (is_new) program_.push_back(op);
  return at->second;
}

rt::ValueId ProgramBuilder::constant(int64_t value) {
  return push({Opcode::constant, 0, 0, 0, value});
}

rt::ValueId ProgramBuilder::apply(Opcode code, rt::ValueId a, rt::ValueId b, rt::ValueId c) {
  const auto is_constant = [&](rt::ValueId id) { return program_[id].code == Opcode::constant; };
  if (code == Opcode::select && is_constant(a)) return program_[a].constant != 0 ? b : c;
  if (is_constant(a) && (code > Opcode::select || is_constant(b))) {
    return constant(rt::compute(code, program_[a].constant, program_[b].constant, 0));
  }
  return push({code, a, b, c, 0});
}

rt::ValueId ProgramBuilder::add(const Expr& e) {
  if (const auto* var = e.as<Variable>()) {
    const HostValues::Definition* definition = host_.find(var->name);
    if (definition == nullptr) refuse("the host needs ", var->name, ", which it cannot know");
    const auto* op = std::get_if<rt::Op>(definition);
    return op != nullptr ? push(*op) : add(std::get<Expr>(*definition));
  }
  if (!is_host_operation(e))
    refuse("the host needs ", host_text(e), ", which is not signed integer arithmetic on sizes");
  if (const auto* literal = e.as<IntImm>()) return constant(literal->value);
  if (const auto* literal = e.as<UIntImm>()) return constant(static_cast<int64_t>(literal->value));

  std::vector<rt::ValueId> v;
  for (const Expr& operand : operands_of(e)) v.push_back(add(operand));
  const auto negation = [&](rt::ValueId id) { return apply(Opcode::equal, id, constant(0)); };
  const auto less = [&](rt::ValueId a, rt::ValueId b) {
    if (operands_of(e)[0].type() != u64) return apply(Opcode::less, a, b);
    // As an int64, a u64 from 2^63 on is negative.
    const rt::ValueId a_is_high = apply(Opcode::less, a, constant(0));
    const rt::ValueId b_is_high = apply(Opcode::less, b, constant(0));
    return apply(Opcode::select, apply(Opcode::equal, a_is_high, b_is_high),
                 apply(Opcode::less, a, b), b_is_high);
  };
  switch (e.node_type()) {
    case IRNodeType::Cast: return v[0];
    case IRNodeType::Add: return apply(Opcode::add, v[0], v[1]);
    case IRNodeType::Sub: return apply(Opcode::sub, v[0], v[1]);
    case IRNodeType::Mul: return apply(Opcode::mul, v[0], v[1]);
    case IRNodeType::Div: return apply(Opcode::div, v[0], v[1]);
    case IRNodeType::Mod: return apply(Opcode::mod, v[0], v[1]);
    case IRNodeType::Min: return apply(Opcode::min, v[0], v[1]);
    case IRNodeType::Max: return apply(Opcode::max, v[0], v[1]);
    case IRNodeType::EQ: return apply(Opcode::equal, v[0], v[1]);
    case IRNodeType::NE: return negation(apply(Opcode::equal, v[0], v[1]));
    case IRNodeType::LT: return less(v[0], v[1]);
    case IRNodeType::GT: return less(v[1], v[0]);
    case IRNodeType::LE: return negation(less(v[1], v[0]));
    case IRNodeType::GE: return negation(less(v[0], v[1]));
    case IRNodeType::And: return apply(Opcode::min, v[0], v[1]);
    case IRNodeType::Or: return apply(Opcode::max, v[0], v[1]);
    case IRNodeType::Not: return negation(v[0]);
    case IRNodeType::Select: return apply(Opcode::select, v[0], v[1], v[2]);
    default: break;
  }
  if (intrinsic_of(e) == Intrinsic::shift) return apply(Opcode::shift, v[0]);
  if (intrinsic_of(e) == Intrinsic::magic)
    return apply(e.type().bits() == 64 ? Opcode::magic64 : Opcode::magic32, v[0]);
  return apply(Opcode::max, v[0], apply(Opcode::sub, constant(0), v[0]));
}

rt::Check ProgramBuilder::add(const Requirement& requirement) {
  rt::Check check{add(requirement.condition), requirement.message, {}};
  for (const Expr& detail : requirement.details) check.details.push_back(add(detail));
  return check;
}

std::optional<int64_t> constant_value(const Expr& e) {
  if (const auto* literal = e.as<IntImm>()) return literal->value;
  const HostValues none;
  if (!none.can_evaluate(e)) return std::nullopt;
  rt::Program program;
  const rt::ValueId id = ProgramBuilder(none, program).add(e);
  return program[id].constant;
}

Expr folded(const Expr& e) {
  const auto value = constant_value(e);
  return value ? make_const(e.type(), *value) : e;
}

bool depends_on_parameters_only(const Expr& e) {
  return is_arithmetic_on(
      e, [](const Variable* var) { return var->param.defined() && !var->param.is_buffer(); });
}

std::string host_text(const Expr& e) {
  if (const auto value = constant_value(e)) return std::to_string(*value);
  if (const auto* var = e.as<Variable>()) return var->name.substr(0, var->name.find_first_of("$#"));
  const std::vector<Expr> operands = operands_of(e);
  if (e.as<Add>() != nullptr || e.as<Sub>() != nullptr) {
    if (const Expr opposite = negated_constant(folded(operands[1])); opposite.defined())
      return cat(operand_text(operands[0], e), e.as<Add>() != nullptr ? " - " : " + ",
                 host_text(opposite));
  }
  if (const char* infix = infix_of(e)) {
    return cat(operand_text(operands[0], e), infix, operand_text(operands[1], e));
  }
  const std::string list = cat("(", join(operands, ", ", host_text), ")");
  switch (e.node_type()) {
    case IRNodeType::Cast: return host_text(operands[0]);
    case IRNodeType::Min: return "min" + list;
    case IRNodeType::Max: return "max" + list;
    case IRNodeType::Not: return "not " + list;
    case IRNodeType::Select: return "select" + list;
    case IRNodeType::Call:
      if (const auto intrinsic = intrinsic_of(e)) return name_of(*intrinsic) + list;
      return in_users_words(e.as<Call>()->name) + list;
    default: return in_users_words(cat(e));
  }
}

Expr wide(const Expr& size) {
  return folded(cast(i64, size));
}

Expr product(const std::vector<Expr>& sizes) {
  Expr all = wide(1);
  for (const Expr& size : sizes) {
    if (is_const_zero(size)) return wide(0);
    if (!is_const_one(size)) all = is_const_one(all) ? wide(size) : folded(all * wide(size));
  }
  return all;
}

Expr ceil_div(const Expr& size, const Expr& divisor) {
  if (is_const_one(divisor)) return wide(size);
  // Rounding up twice is rounding up once, by the product.
  const auto* earlier = size.as<Div>();
  const auto* raised = earlier != nullptr ? earlier->a.as<Add>() : nullptr;
  if (raised != nullptr && is_positive_const(divisor) && is_positive_const(earlier->b) &&
      constant_value(earlier->b - raised->b) == 1) {
    return ceil_div(raised->a, product({earlier->b, divisor}));
  }
  return folded((wide(size) + folded(wide(divisor) - 1)) / wide(divisor));
}

Expr division_magic(const Expr& divisor) {
  return call_to(Intrinsic::magic, divisor.type().with_code(Type::UInt), {divisor});
}

Expr division_shift(const Expr& divisor) {
  return call_to(Intrinsic::shift, i32, {divisor});
}

}  // namespace heddle::ir

std::optional<int64_t> heddle::known_value(const Expr& e) {
  return ir::constant_value(e);
}
