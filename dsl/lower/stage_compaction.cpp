// When each thread stores the kept lanes of its own vector, one store instruction of a warp touches
// every sector of the warp's output, and fills little of each. The kept elements lie side by side,
// so the warp first packs them in shared memory, and then neighbouring lanes store neighbours.
#include "dsl/lower/markers.h"
#include "dsl/lower/passes.h"
#include "dsl/lower/scans.h"
#include "dsl/lower/steps.h"

namespace heddle::lower {

Stmt stage_compaction(const Stmt& s, Kernel& k) {
  if (!is_compaction(k.variant.graph(), k.root)) return s;
  const Storage& output = k.variant.storage(k.root.tensor.node().id);
  const Collective& ranks = k.collectives.back();
  const int threads = static_cast<int>(k.block.threads());
  // Every thread must hold the vector that follows its neighbour's.
  if (!k.variant.is_dense(output) || !ranks.is_along_vector || ranks.across.size() != 1 ||
      ranks.extents[0] != threads || threads % kWarpSize != 0) {
    return s;
  }
  return rewrite_statements(s, [&](const Stmt& statement) {
    const auto* store = statement.as<Store>();
    if (store == nullptr || store->name != output.buffer() || store->index.type().is_scalar())
      return Stmt();
    const int lanes = store->index.type().lanes();
    const Type element = store->value.type().element_of();
    const std::string packed = k.fresh("packed");
    k.shared.push_back({packed, element, wide(threads * lanes)});

    Steps steps;
    const auto named = [&](const char* hint, const Expr& value) {
      return steps.let(k.fresh(hint), value);
    };
    const Expr places = named("places", store->index);
    // The ends of the output are tested once for the warp, below, instead of for each lane.
    Expr condition = const_true(lanes);
    for (const Expr& part : conjuncts(store->predicate)) {
      const bool is_bound = (part.as<LE>() != nullptr && equal(part.as<LE>()->b, store->index)) ||
                            (part.as<LT>() != nullptr && equal(part.as<LT>()->a, store->index));
      if (!is_bound) condition = both(condition, part);
    }
    const Expr kept = named("kept", condition);
    const Type offset = places.type().element_of();
    const Expr first = named("first", shuffle_marker(lane_of(places, 0), 0, kWarpSize));
    const Expr own_end = lane_of(places, lanes - 1) + cast(offset, lane_of(kept, lanes - 1));
    const Expr end = named("end", shuffle_marker(own_end, kWarpSize - 1, kWarpSize));
    const Expr count =
        named("count", cast(i32, max(min(end, cast(offset, output.shape[0])) - first, 0)));
    const Expr lane = variable(kThreadIndex) % kWarpSize;
    const Expr slice = named("slice", (variable(kThreadIndex) - lane) * lanes);
    steps.add(make_store(packed, store->value, as(i32, places - first) + slice, kept));
    steps.add(sync_statement(kWarpSize));
    const Expr is_left = Ramp::make(lane, kWarpSize, lanes) < count;
    const Expr values =
        make_load(store->value.type(), packed, Ramp::make(slice + lane, kWarpSize, lanes), is_left);
    steps.add(make_store(store->name, values,
                         Ramp::make(first + lane, make_const(offset, kWarpSize), lanes), is_left));
    steps.add(sync_statement(kWarpSize));
    return steps.nested();
  });
}

}  // namespace heddle::lower
