#include "dsl/lower/halide/hand_written.h"

namespace heddle::lower {
namespace {

// What the store adds to the element that it overwrites.
Expr addend_of(const Store& store) {
  const auto is_old = [&](const Expr& e) {
    const auto* load = e.as<Load>();
    return load != nullptr && load->name == store.name && graph_equal(load->index, store.index);
  };
  const auto* call = store.value.as<Call>();
  const bool is_strict = call != nullptr && call->is_strict_float_intrinsic();
  const Expr value = is_strict ? unstrictify_float(call) : store.value;
  if (const auto* sum = value.as<Add>()) {
    if (is_old(sum->a)) return sum->b;
    if (is_old(sum->b)) return sum->a;
  }
  const auto* difference = value.as<Sub>();
  if (difference == nullptr || !is_old(difference->a)) return {};
  return difference->b * make_const(value.type(), -1);
}

Stmt as_atomic_add(const Stmt& statement, const std::string& pipeline) {
  const auto* store = statement.as<Store>();
  if (store == nullptr) return {};
  const Expr addend = addend_of(*store);
  const auto reads_itself = [&](const Load* load) { return load->name == store->name; };
  if (!addend.defined() || contains<Load>(addend, reads_itself) ||
      !can_add_atomically(addend.type().element_of())) {
    refuse(pipeline,
           ": an atomic() update must add to a float or an integer of 32 or 64 bits, but ",
           "that of ", hint_of(store->name), " does not; combine_into takes any reducer");
  }
  return make_store(store->name, atomic_addend(addend), store->index, store->predicate);
}

}  // namespace

Stmt convert_halide_atomics(const Stmt& s, const std::string& pipeline) {
  return rewrite_statements(s, [&](const Stmt& statement) {
    const auto* atomic = statement.as<Atomic>();
    if (atomic == nullptr) return Stmt();
    const Stmt body = rewrite_statements(atomic->body, [](const Stmt& inner) {
      const auto* let = inner.as<LetStmt>();
      return let != nullptr ? graph_substitute(let->name, let->value, let->body) : Stmt();
    });
    return rewrite_statements(substitute_in_all_lets(body),
                              [&](const Stmt& inner) { return as_atomic_add(inner, pipeline); });
  });
}

}  // namespace heddle::lower
