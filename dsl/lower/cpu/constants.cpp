// Hides from the back end what it gets wrong in vectors once it knows their values.
#include "dsl/lower/cpu/cpu.h"

namespace heddle::lower {
namespace {

// Halide simplifies a vector's offset, and aborts on a negative constant, even one that is masked
// off. `access` gets the index with a name in place of that offset.
template <typename Binding, typename Access>
auto with_hidden_offset(const Expr& index, const Access& access) {
  const auto* ramp = index.as<Ramp>();
  if (ramp->base.as<Variable>() != nullptr) return access(index);
  const std::string name = unique_name("offset#");
  return Binding::make(
      name, ramp->base,
      access(Ramp::make(variable(name, ramp->base.type()), ramp->stride, ramp->lanes)));
}

// For AVX2, LLVM 21 can turn a masked load into a full one when it learns late, from
// `constant && variable`, that a register's lanes are all off.
Expr with_hidden_lanes(const Expr& mask) {
  if (is_const_one(mask)) return mask;
  return Or::make(mask, Broadcast::make(variable(kZeroOnCpu) != 0, mask.type().lanes()));
}

// For AVX2, LLVM 21 can mix up lanes when it learns late that a comparison, which Halide has cut
// into registers, only gives back the bools that its operand was widened from.
Expr with_hidden_operands(const Expr& comparison) {
  std::vector<Expr> operands = operands_of(comparison);
  const Type type = operands[0].type();
  if (type.is_scalar() || type.is_float() || type.bits() < 16) return {};
  for (Expr& operand : operands) {
    if (operand.as<Broadcast>() == nullptr && operand.as<Ramp>() == nullptr)
      operand =
          operand ^ Broadcast::make(cast(type.element_of(), variable(kZeroOnCpu)), type.lanes());
  }
  return with_operands(comparison, operands);
}

}  // namespace

Stmt hide_cpu_constants(const Stmt& s) {
  const Stmt loaded = rewrite(s, [](const Expr& e) {
    if (e.node_type() >= IRNodeType::EQ && e.node_type() <= IRNodeType::GE)
      return with_hidden_operands(e);
    const auto* load = e.as<Load>();
    if (load == nullptr || load->index.as<Ramp>() == nullptr) return Expr();
    return with_hidden_offset<Let>(load->index, [&](const Expr& index) {
      return Load::make(load->type, load->name, index, load->image, load->param,
                        with_hidden_lanes(load->predicate), load->alignment);
    });
  });
  return rewrite_statements(loaded, [](const Stmt& statement) {
    const auto* store = statement.as<Store>();
    if (store == nullptr || store->index.as<Ramp>() == nullptr) return Stmt();
    return with_hidden_offset<LetStmt>(store->index, [&](const Expr& index) {
      return Store::make(store->name, store->value, index, store->param,
                         with_hidden_lanes(store->predicate), store->alignment);
    });
  });
}

}  // namespace heddle::lower
