// One stage of a schedule: its definition, its loops, and where it is computed.
#pragma once

#include <heddle/mapping.h>

#include <map>

#include "dsl/graph/definitions.h"

namespace heddle::stages {

using namespace graph;

/// How a loop runs. Released tuning records hash these numbers.
enum class Binding {
  block_x,
  block_y,
  block_z,
  thread_x,
  thread_y,
  thread_z,
  warp,
  lane,
  serial,
  unrolled,
  vectorized,
  parallel,  // on the CPU
  cluster_block,
};
constexpr int kGpuAxes = 8;  // of the grid and the block

inline Binding binding_of(GpuAxis axis) {
  return axis == cluster_block ? Binding::cluster_block : static_cast<Binding>(axis);
}

inline bool is_block(Binding binding) {
  return binding <= Binding::block_z;
}
inline bool is_thread(Binding binding) {
  return binding >= Binding::thread_x && binding <= Binding::lane;
}
/// Whether the loop's iterations run at once, in threads that can wait for each other.
inline bool is_shared_out(Binding binding) {
  return is_thread(binding) || binding == Binding::cluster_block;
}
const char* binding_name(Binding binding);

struct LoopData {
  std::string name;
  Expr extent;  // int64, for the whole tensor
  bool reduces = false;
  Binding binding = Binding::serial;
};

/// whole = outer * extent(inner) + inner. A split makes the two parts; a fuse makes the whole.
struct Relation {
  bool is_split = true;
  int whole = 0, outer = 0, inner = 0;
  Tail tail = Tail::guard;
};

struct Prefetch {
  Tensor tensor;
  int loop = 0;
  int distance = 0;
};

enum class Level { inlined, root, attached };

/// An output of a stage that the schedule needs.
struct Result {
  Tensor tensor;
  std::string name;  // unique in the graph
};

/// Where a stage without a kernel of its own is stored: at points of another stage's domain.
/// guests.h gives the expressions in that stage's axes.
struct Hosted {
  Tensor host;
  Index index;
  Expr exists;    // the point stands for an element
  Expr is_first;  // of the points that stand for that element
};

/// The two stages before a scan across blocks, where all three can be one launch.
struct ScanInOnePass {
  static constexpr int kFewTiles = 512;  // all run at once

  Tensor totals, prefix;
  int threads = 0;           // of each block
  int tiles_of_a_block = 0;  // of `totals`
  int lead = 0;              // blocks of `totals` that start before the scan's first
};

struct Stage {
  Stage(const Tensor& tensor, std::string name);

  /// Starts the loops afresh, for another definition of the same values.
  void redefine(std::shared_ptr<const Node> node);
  /// The same for a reduction of the results of its own `loop` over terms. That loop, and those
  /// over elements, stay as they are.
  void redefine_over(int loop, std::shared_ptr<const Node> node);
  /// A definition that only copies the same values from new tensors, which do the work.
  std::shared_ptr<const Node> copy_of_work() const;
  /// These take loops of the nest, and return those that replace them.
  std::pair<int, int> split(int loop, const Expr& factor, Tail tail);
  int fuse(int outer, int inner);

  bool has_kernel() const { return level == Level::root && !hosted; }
  bool is_hand_written() const { return definition->is<HandWritten>(); }
  /// Whether `other` is an output of its node.
  bool computes(const Tensor& other) const { return &other.node() == &tensor.node(); }
  bool reads(const Tensor& other) const {
    return std::count(definition->reads.begin(), definition->reads.end(), other) > 0;
  }

  /// The number by which directives know a loop. No other loop ever has it.
  int handle_of(int loop) const;
  /// The position of a loop in the nest, or -1.
  int depth_of(int loop) const;
  /// The loops of the nest that came from `loop`, the most significant first.
  std::vector<int> leaves_of(int loop) const;

  Tensor tensor;  // its node's first output, by which the stage is known
  std::shared_ptr<const Node> definition;
  std::string name;  // unique in the graph

  std::vector<Result> results;  // that one first

  std::vector<LoopData> loops;  // every loop there has been; the first are the definition's axes
  std::vector<int> handles;     // the loop that each stands for, or -1 if that is gone
  std::vector<Relation> relations;
  std::vector<int> nest;  // outermost first
  bool is_scheduled = false, is_mapped_by_default = false;
  std::string reason;  // for the default mapping

  Level level = Level::inlined;
  std::optional<Tensor> parent;
  int parent_loop = 0;
  Memory memory = Memory::automatic;
  int row_pitch = 0;
  std::optional<Hosted> hosted;
  std::vector<Requirement> limits;  // on the sizes that its directives can take

  std::vector<Prefetch> prefetches;
  int min_blocks = 0;
  int bytes_in_flight = 128;
  bool is_broadcast = false;
  bool combines_in_warps = false, is_privatized = false;
  /// For each scan that it spreads over blocks, by id: the inclusive scan of the blocks' totals,
  /// with a tensor for each value of the state.
  std::map<std::string, std::vector<Tensor>> scan_prefixes;
  std::optional<ScanInOnePass> scan_in_one_pass;
  bool has_small_scan = false;  // which three short kernels end sooner than one long one
  /// It only checks data, and does so in extra blocks of this later stage's first launch.
  std::optional<Tensor> runs_beside;

 private:
  int add_loop(LoopData loop);
};

}  // namespace heddle::stages
