// Hides two kinds of constant that the back end gets wrong, behind a zero that it cannot see.
#include "dsl/lower/cpu/cpu.h"

namespace heddle::lower {
namespace {

// Halide aborts on a vector at a negative constant offset, even one that is masked off. It loads a
// vector that runs backwards from its last lane.
Expr with_hidden_offset(const Ramp& ramp) {
  const bool may_be_negative =
      is_negative_const(ramp.base) || (is_const(ramp.base) && is_negative_const(ramp.stride));
  if (!ramp.base.type().is_int() || !may_be_negative) return {};
  return Ramp::make(ramp.base + cast(ramp.base.type(), variable(kZeroOnCpu)), ramp.stride,
                    ramp.lanes);
}

// For AVX2, LLVM 21 can turn a masked load into a full one when it learns late, from
// `constant && variable`, that a register's lanes are all off.
bool needs_hiding(const Expr& index, const Expr& mask) {
  return index.as<Ramp>() != nullptr && !is_const_one(mask);
}

Expr with_hidden_lanes(const Expr& mask) {
  return Or::make(mask, Broadcast::make(variable(kZeroOnCpu) != 0, mask.type().lanes()));
}

}  // namespace

Stmt hide_cpu_constants(const Stmt& s) {
  const Stmt loaded = rewrite(s, [](const Expr& e) {
    if (const auto* ramp = e.as<Ramp>()) return with_hidden_offset(*ramp);
    const auto* load = e.as<Load>();
    if (load == nullptr || !needs_hiding(load->index, load->predicate)) return Expr();
    return Load::make(load->type, load->name, load->index, load->image, load->param,
                      with_hidden_lanes(load->predicate), load->alignment);
  });
  return rewrite_statements(loaded, [](const Stmt& statement) {
    const auto* store = statement.as<Store>();
    if (store == nullptr || !needs_hiding(store->index, store->predicate)) return Stmt();
    return Store::make(store->name, store->value, store->index, store->param,
                       with_hidden_lanes(store->predicate), store->alignment);
  });
}

}  // namespace heddle::lower
