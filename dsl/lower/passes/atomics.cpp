// An atomic add is a store whose value is wrapped in an intrinsic, so masks, vectors and alignment
// apply to it as to any store.
#include "dsl/ir/host_values.h"
#include "dsl/ir/intrinsics.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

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
                         make_store(storage.buffer(), atomic_addend(sum), i,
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
    const Call* add = store != nullptr ? as_call(store->value, Intrinsic::atomic_add) : nullptr;
    if (add == nullptr) return Stmt();
    // The barrier shows check_convergence that the whole warp is needed here.
    return Block::make(
        sync_statement(kWarpSize),
        make_store(store->name, atomic_addend(add->args[0], Adding::combined_in_warps),
                   store->index, store->predicate));
  });
}

}  // namespace

Stmt schedule_atomics(const Stmt& s, Kernel& k) {
  // Over a domain of size 0, Halide leaves no loops.
  if (!contains<Store>(s, [](const Store*) { return true; })) return s;
  const Stmt combined = k.root.combines_in_warps ? combined_in_warps(s, k) : s;
  if (!k.root.is_privatized) return combined;
  const Storage& storage = k.variant.storage(k.root.tensor);
  return k.variant.is_dense(storage) ? privatized(combined, k, storage) : combined;
}

}  // namespace heddle::lower
