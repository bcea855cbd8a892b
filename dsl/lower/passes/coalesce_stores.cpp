// When each thread stores its own vector lane by lane, one store instruction of a warp touches
// every sector of the warp's output, and fills little of each. So it is with the kept lanes of a
// compaction, and in a row that starts anywhere. The warp's elements lie side by side, though, so
// it first packs them in shared memory, and then neighbouring lanes store neighbours.
#include "dsl/ir/intrinsics.h"
#include "dsl/ir/sealed.h"
#include "dsl/ir/steps.h"
#include "dsl/lower/facts/index_facts.h"
#include "dsl/lower/launches/parts.h"
#include "dsl/lower/passes/passes.h"
#include "dsl/stages/scans.h"

namespace heddle::lower {
namespace {

Expr own_lane() {
  return variable(kThreadIndex) % kWarpSize;
}

Expr slice_of_warp(int lanes) {
  return (variable(kThreadIndex) - own_lane()) * lanes;
}

// In place of `store`: the `count` elements that the warp has packed go to the offsets from
// `first`.
void store_side_by_side(const Store& store, const std::string& packed, const Expr& first,
                        const Expr& count, Steps& steps) {
  const int lanes = store.value.type().lanes();
  const auto strided = [&](const Expr& start) {
    return Ramp::make(start + own_lane(), make_const(start.type(), kWarpSize), lanes);
  };
  const Expr is_left = Ramp::make(own_lane(), kWarpSize, lanes) < count;
  const Expr values = make_load(store.value.type(), packed, strided(slice_of_warp(lanes)), is_left);
  steps.add(sync_statement(kWarpSize));
  steps.add(make_store(store.name, values, strided(first), is_left));
  steps.add(sync_statement(kWarpSize));
}

Stmt with_packed_compaction(const Stmt& s, Kernel& k, const Storage& output) {
  const Collective& ranks = k.collectives.back();
  const int threads = static_cast<int>(k.block.threads());
  // Every thread must hold the vector that follows its neighbour's.
  if (!ranks.is_along_vector || ranks.across.size() != 1 || ranks.extents[0] != threads ||
      threads % kWarpSize != 0) {
    return s;
  }
  return rewrite_statements(s, [&](const Stmt& statement) {
    const auto* store = statement.as<Store>();
    if (store == nullptr || store->name != output.buffer() || store->index.type().is_scalar() ||
        store->value.as<Broadcast>() != nullptr)
      return Stmt();
    const int lanes = store->index.type().lanes();
    const Type element = store->value.type().element_of();
    // The ends of the output are tested once for the warp, instead of for each lane.
    Expr condition = const_true(lanes);
    for (const Expr& part : conjuncts(store->predicate)) {
      const Expr test = opened(part);
      const bool is_bound = (test.as<LE>() != nullptr && equal(test.as<LE>()->b, store->index)) ||
                            (test.as<LT>() != nullptr && equal(test.as<LT>()->a, store->index));
      if (!is_bound) condition = both(condition, part);
    }
    const Expr place = lane_of(store->index, 0);
    return prelude_statement(
        "threads::store_compacted",
        {buffer_of(k, hint_of(store->name), element, variable(store->name, i64)),
         folded(cast(place.type(), output.shape[0])), room_to_pack(k, store->value.type()), place,
         store->value, condition});
  });
}

// Whether the threads of each warp hold one vector after another of one row, up to its end.
bool warps_run_along_rows(const Kernel& k) {
  const Stage& root = k.root;
  // In a reversed scan the threads count down.
  if (std::any_of(k.collectives.begin(), k.collectives.end(),
                  std::mem_fn(&Collective::is_reversed)))
    return false;
  const auto split =
      std::find_if(root.relations.begin(), root.relations.end(),
                   [&](const Relation& r) { return r.is_split && r.inner == root.nest.back(); });
  if (split == root.relations.end() || split->tail != Tail::guard ||
      root.definition->is<Placement>() || k.variant.is_in_place(root.tensor))
    return false;
  int part = root.leaves_of(split->outer).back();
  const LoopData& threads = root.loops[part];
  if (!is_thread(threads.binding)) return false;
  const ThreadGroup group = k.block.group(threads.binding);
  if (group.stride != 1 || group.size % kWarpSize != 0 ||
      constant_value(threads.extent) != group.size)
    return false;
  for (auto r = root.relations.rbegin(); r != root.relations.rend(); ++r) {
    if (!r->is_split || (r->outer != part && r->inner != part)) continue;
    if (r->tail != Tail::guard) return false;
    part = r->whole;
  }
  return part < root.tensor.rank() && part == root.tensor.layout().back();
}

// How many elements the warp stores, if each of its threads stores its first lanes under `mask`.
Expr stored_by_warp(const Expr& mask, Kernel& k, Steps& steps) {
  const int lanes = mask.type().lanes();
  if (is_const_one(mask)) return kWarpSize * lanes;
  const auto threads_where = [&](const Expr& is_whole) {
    return steps.let(k.fresh("whole"), cast(i32, popcount(ballot_call(is_whole, kWarpSize))));
  };
  if (const auto* all = mask.as<Broadcast>()) return threads_where(all->value) * lanes;
  const Expr cut = lanes_on(mask);
  const Expr own = steps.let(k.fresh("own"), clamp(cut, 0, lanes));
  const Expr whole = threads_where(cut >= lanes);
  const Expr rest = steps.let(k.fresh("rest"), shuffle_call(own, whole % kWarpSize, kWarpSize));
  return steps.let(k.fresh("count"), whole * lanes + rest);
}

Stmt with_packed_rows(const Stmt& s, Kernel& k, const Storage& output) {
  IndexFacts facts(s, k.variant);
  std::string packed;
  return rewrite_statements(s, [&](const Stmt& statement) {
    const auto* store = statement.as<Store>();
    const auto* row = store != nullptr ? store->index.as<Ramp>() : nullptr;
    if (row == nullptr || !is_const_one(row->stride) || store->name != output.buffer())
      return Stmt();
    const int lanes = row->lanes;
    const Expr& mask = store->predicate;
    const bool stores_first_lanes = mask.as<Broadcast>() != nullptr || lanes_on(mask).defined();
    if (!stores_first_lanes || lanes < 4 || !is_power_of_two(lanes) ||
        lanes * output.type.bytes() > 16 || facts.assume_multiples({row->base}, lanes) ||
        facts.assume_multiples({row->base}, lanes / 2))
      return Stmt();
    if (packed.empty()) {
      packed = k.fresh("packed");
      k.shared.push_back({packed, store->value.type().element_of(),
                          product({wide(lanes), Expr(k.block.threads())})});
    }
    Steps steps;
    const Expr count = stored_by_warp(mask, k, steps);
    steps.add(
        make_store(packed, store->value, Ramp::make(variable(kThreadIndex) * lanes, 1, lanes)));
    store_side_by_side(*store, packed, row->base - own_lane() * lanes, count, steps);
    return steps.nested();
  });
}

}  // namespace

Expr room_to_pack(Kernel& k, Type vector) {
  const int chunk = kWidestAccess / vector.bytes();
  const int64_t room = (kWarpSize * vector.lanes() + 2 * chunk - 1) / chunk * chunk;
  k.shared.push_back(
      {k.fresh("packed"), vector.element_of(), Expr(k.block.threads() / kWarpSize * room)});
  return variable(k.shared.back().name, i64);
}

Stmt coalesce_stores(const Stmt& s, Kernel& k) {
  const Storage& output = k.variant.storage(k.root.tensor);
  if (!k.variant.is_dense(output)) return s;
  if (is_compaction(k.variant.graph(), k.root)) return with_packed_compaction(s, k, output);
  return warps_run_along_rows(k) ? with_packed_rows(s, k, output) : s;
}

}  // namespace heddle::lower
