// An atomic add is a store whose value is wrapped in a marker, so masks, vectors and alignment
// apply to it as to any store.
#include "dsl/lower/host_values.h"
#include "dsl/lower/markers.h"
#include "dsl/lower/passes.h"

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
  return make_store(store->name, atomic_addend(addend, kPlainAdd), store->index, store->predicate);
}

// Each thread takes every n-th element of the array.
Stmt for_each_element(Kernel& k, const Expr& size, const std::function<Stmt(const Expr&)>& body) {
  const std::string round = k.fresh("round");
  const int threads = static_cast<int>(k.block.threads());
  const Expr element = variable(round) * threads + variable(kThreadIndex);
  return For::make(round, 0, folded(cast(i32, ceil_div(size, threads))), ForType::Serial,
                   Halide::Partition::Never, Halide::DeviceAPI::None,
                   IfThenElse::make(element < folded(cast(i32, size)), body(element)));
}

Stmt privatized(const Stmt& s, Kernel& k, const Storage& storage) {
  const LocalArray copy{k.fresh("private_copy"), storage.type, product(storage.shape), &k.root};
  k.shared.push_back(copy);
  // -0 is the float that changes nothing, and that no sum of other terms gives.
  const Expr nothing =
      storage.type.is_float() ? make_const(storage.type, -0.0) : make_zero(storage.type);
  const Type bits = Halide::UInt(storage.type.bits());
  const auto clear = [&](const Expr& i) { return make_store(copy.name, nothing, i); };
  const auto flush = [&](const Expr& i) {
    const std::string name = k.fresh("sum");
    const Expr sum = variable(name, storage.type);
    return LetStmt::make(name, make_load(storage.type, copy.name, i),
                         make_store(storage.buffer(), atomic_addend(sum, kPlainAdd), i,
                                    bits_as(bits, sum) != bits_as(bits, nothing)));
  };
  const Stmt redirected = rewrite_statements(s, [&](const Stmt& statement) {
    const auto* store = statement.as<Store>();
    if (store == nullptr || store->name != storage.buffer()) return Stmt();
    return make_store(copy.name, store->value, as(i32, store->index), store->predicate);
  });
  return sequence({for_each_element(k, copy.size, clear), sync_statement(kWholeBlock), redirected,
                   sync_statement(kWholeBlock), for_each_element(k, copy.size, flush)});
}

Stmt combined_in_warps(const Stmt& s, const Kernel& k) {
  if (k.block.threads() % kWarpSize != 0) {
    k.refuse(nullptr,
             cat("it combines within warps, but a block has ", k.block.threads(), " threads"),
             "give it a multiple of 32");
  }
  return rewrite_statements(s, [](const Stmt& statement) {
    const auto* store = statement.as<Store>();
    const Call* add = store != nullptr ? as_marker(store->value, kAtomicAdd) : nullptr;
    if (add == nullptr) return Stmt();
    // The barrier shows check_convergence that the whole warp is needed here.
    return Block::make(sync_statement(kWarpSize),
                       make_store(store->name, atomic_addend(add->args[0], kCombinedAdd),
                                  store->index, store->predicate));
  });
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

Stmt schedule_atomics(const Stmt& s, Kernel& k) {
  const Stmt combined = k.root.combines_in_warps ? combined_in_warps(s, k) : s;
  if (!k.root.is_privatized) return combined;
  const Storage& storage = k.variant.storage(k.root.tensor.node().id);
  return k.variant.is_dense(storage) ? privatized(combined, k, storage) : combined;
}

}  // namespace heddle::lower
