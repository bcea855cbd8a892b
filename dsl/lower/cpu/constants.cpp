// Hides from the back end two things in vector accesses that it gets wrong.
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

}  // namespace

Stmt hide_cpu_constants(const Stmt& s) {
  const Stmt loaded = rewrite(s, [](const Expr& e) {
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
