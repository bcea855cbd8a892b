// The launch of a kernel: its grid, its block and its shared memory. Grids have one dimension, so
// block_y and block_z are not held to CUDA's 65,535.
#include <algorithm>

#include "dsl/ir/intrinsics.h"
#include "dsl/lower/passes/passes.h"
#include "runtime/architectures.h"

namespace heddle::lower {

bool starts_with_a_serial_loop(const Kernel& k) {
  return !k.is_hand_written && !k.root.nest.empty() &&
         !is_block(k.root.loops[k.root.nest[0]].binding) && !k.root.definition->is<Reduction>();
}

void measure_block(const Stmt& s, Kernel& k) {
  if (k.fitting.threads > 0) k.block.use(Binding::thread_x, k.fitting.threads, true);
  const bool has_lane_exchange = contains<Call>(s, [](const Call* call) {
    return intrinsic_of(call) == Intrinsic::shuffle || intrinsic_of(call) == Intrinsic::ballot;
  });
  for_each<For>(s, [&](const For* loop) {
    const LoopTag& tag = k.loops.at(loop->name);
    if (is_block(tag.binding)) {
      Expr& extent = k.grid[static_cast<int>(tag.binding)];
      extent = extent.defined() && !equal(extent, loop->extent) ? max(extent, loop->extent)
                                                                : loop->extent;
    }
    if (tag.binding == Binding::cluster_block)
      k.cluster_blocks = std::max<int>(k.cluster_blocks, constant_value(loop->extent).value());
    if (!is_thread(tag.binding)) return;
    const int64_t extent = constant_value(loop->extent).value();
    if (tag.binding == Binding::lane && extent > kWarpSize) {
      k.refuse(tag.stage,
               cat("loop ", tag.name, " puts ", extent, " iterations on lanes; a warp has 32"),
               "split it, and bind the outer loop to warp or leave it serial");
    }
    k.block.use(tag.binding, extent, has_lane_exchange);
  });
  for (const Collective& collective : k.collectives) {
    for (const Binding axis : collective.across) k.block.use(axis, 1, true);
  }
  if (k.block.threads() > kWholeBlock) {
    k.refuse(nullptr,
             cat("a block would have ", k.block.threads(), " threads (", k.block.text(),
                 "); the limit is ", kWholeBlock),
             "split the bound loops by smaller factors");
  }
  for (const Expr& extent : k.grid) {
    if (extent.defined())
      k.blocks = product({k.blocks, k.is_hand_written ? max(extent, 0) : extent});
  }
  // A grid that strides has a block even where there is nothing to stride over.
  if (starts_with_a_serial_loop(k))
    k.blocks = folded(select(product(k.root.definition->domain) > 0, k.blocks, wide(0)));
  if (k.cluster_blocks > 1) {
    if (k.arch < kFirstArchWithClusters) {
      k.refuse(nullptr, cat("it uses clusters, which sm_", k.arch, " does not have"),
               "build for sm_90 or later, or bind that loop to threads");
    }
    k.blocks = product({k.blocks, k.cluster_blocks});
  }
  k.variant.require({k.blocks <= INT32_MAX, cat("kernel ", k.name, " has fewer than 2^31 blocks")});
}

Stmt define_indices(const Stmt& s, const Kernel& k) {
  std::vector<std::pair<Binding, Expr>> values;
  Expr rest = variable(kBlockIndex);
  if (k.cluster_blocks > 1) rest /= k.cluster_blocks;
  for (size_t axis = 0; axis < k.grid.size(); ++axis) {
    if (!k.grid[axis].defined()) continue;
    const bool is_last = std::none_of(k.grid.begin() + axis + 1, k.grid.end(),
                                      [](const Expr& extent) { return extent.defined(); });
    values.emplace_back(static_cast<Binding>(axis), is_last ? rest : rest % k.grid[axis]);
    if (!is_last) rest = rest / k.grid[axis];
  }
  for (const Binding axis : k.block.used_axes())
    values.emplace_back(axis, k.block.index_value(axis));
  Stmt defined = s;
  for (auto value = values.rbegin(); value != values.rend(); ++value) {
    defined =
        LetStmt::make(BlockShape::index(value->first).as<Variable>()->name, value->second, defined);
  }
  return defined;
}

void lay_out_shared_memory(Kernel& k) {
  const int arch = k.arch;
  // Constant sizes first, so that their offsets are constant too.
  std::stable_partition(k.shared.begin(), k.shared.end(),
                        [](const LocalArray& array) { return is_const(array.size); });
  std::vector<std::string> parts;
  for (LocalArray& array : k.shared) {
    array.offset = folded(cast(i32, k.shared_bytes));
    const Expr bytes = product({array.size, array.type.bytes()});
    k.shared_bytes = folded(k.shared_bytes + ceil_div(bytes, 16) * 16);
    parts.push_back(cat(hint_of(array.name), " takes ", host_text(bytes)));
  }
  const int64_t limit = rt::architecture(arch).shared_bytes;
  if (constant_value(k.shared_bytes) > limit) {
    k.refuse(k.shared.front().stage,
             cat("a block would use ", host_text(k.shared_bytes), " bytes of shared memory (",
                 join(parts, ", "), "); the limit on sm_", arch, " is ", limit),
             "use smaller tiles, or compute the stage at a loop further in");
  }
  k.variant.require(
      {k.shared_bytes <= wide(Expr(limit)),
       cat("kernel ", k.name, " uses at most ", limit, " bytes of shared memory, not {}"),
       {k.shared_bytes}});
}

}  // namespace heddle::lower
