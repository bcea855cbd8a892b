// The words in which schedules speak of the GPU.
#pragma once

namespace heddle {

/// What a loop can be bound to. A stage uses the thread axes or `warp` and `lane`, not both. When
/// `lane` has 16 iterations or fewer, `warp` counts groups of lanes, several to a warp.
/// `cluster_block` counts up to 8 blocks that run together and can reduce across each other, from
/// sm_90 on.
enum GpuAxis { block_x, block_y, block_z, thread_x, thread_y, thread_z, warp, lane, cluster_block };

/// Where a stage that is computed inside another keeps its values.
enum class Memory {
  automatic,  // shared if several threads compute it, else registers
  shared,
  registers,
};

/// What a split does when its factor does not divide the loop.
enum class Tail {
  guard,          // masks the iterations past the end
  exact,          // refuses such sizes, and spends nothing on masks
  shift_inwards,  // moves the last tile back, so that some elements are computed twice
  round_up,       // computes past the end, in a stage that is computed inside another
  one_tile,       // guards, and refuses an empty loop or a longer one, so the outer loop runs once
  align,  // starts each row's tiles where its memory is aligned, and takes the rest one by one
};

}  // namespace heddle
