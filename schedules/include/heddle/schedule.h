// Schedules: how the loops of each stage map onto blocks, warps and vectors.
// docs/schedules.md shows the loop nest before and after each directive.
#pragma once

#include <heddle/mapping.h>
#include <heddle/module.h>

#include <map>

namespace heddle {

namespace stages {
struct Stage;
struct StageGraph;
}  // namespace stages

class Schedule;

/// One loop of one stage. A directive that splits or fuses it uses it up.
struct Loop {
  Tensor stage;
  int id = 0;
};

struct Split {
  Loop outer, inner;
};

struct Tiles {
  Loop outer_rows, outer_columns, rows, columns;
};

/// A view of one stage of a schedule, which must outlive it.
class Stage {
 public:
  /// The loop over an axis of the tensor. A negative axis counts from the end.
  Loop axis(int index) const;
  /// The loop over one of the axes that a reduction combines.
  Loop reduce_axis(int index = 0) const;
  /// The current nest, outermost first. It starts in the tensor's layout, reduced axes last.
  std::vector<Loop> loops() const;
  /// An int64: the iterations of a loop, over the whole tensor.
  Expr extent(const Loop& loop) const;

  /// `factor` is the extent of the inner loop.
  Split split(const Loop& loop, const Expr& factor, Tail tail = Tail::guard);
  /// Joins neighbouring loops, given outermost first.
  Loop fuse(const std::vector<Loop>& loops);
  /// Joins all the loops that are not over reduced axes.
  Loop fuse_all();
  /// Puts these loops, outermost first, into the places that they hold between them.
  Stage& reorder(const std::vector<Loop>& loops);
  /// Splits two loops, and moves the outer halves outside the inner ones.
  Tiles tile(const Loop& rows, const Loop& columns, int height, int width, Tail tail = Tail::guard);

  /// Binding a loop over reduced axes to threads, warps or lanes reduces across them.
  Stage& bind(const Loop& loop, GpuAxis axis);
  Stage& vectorize(const Loop& loop);
  Stage& unroll(const Loop& loop);
  /// Gives `loop` to at most `blocks` blocks, which stride through it. Returns the serial loop and,
  /// inside it, the one that is bound to block_x.
  Split grid_stride(const Loop& loop, int blocks);
  /// Shares the terms of `loop` among `threads` threads, `vector` neighbours at a time, which then
  /// combine their results in a fixed order. Returns the serial loop that is left.
  Loop reduce_across(const Loop& loop, GpuAxis axis, int threads, int vector = 1);

  /// Evaluates the stage wherever it is read. Elementwise stages start this way.
  Stage& compute_inline();
  /// Gives the stage a kernel, and a place in the workspace.
  Stage& compute_root();
  /// Computes, in each iteration of another stage's loop, the part that the iteration reads.
  Stage& compute_at(const Loop& loop);
  Stage& store_in(Memory memory);
  /// Starts the rows of a stage in shared memory a multiple of `elements` apart.
  Stage& row_pitch(int elements);

  /// One of the threads that share the stage's one element computes it, and hands it to the others.
  Stage& broadcast();

  /// For atomic adds: the lanes of a warp that name one element make one add.
  Stage& combine_in_warps();
  /// For atomic adds: each block adds into a copy of the whole tensor in shared memory, and then
  /// adds that to the tensor.
  Stage& privatize();

  /// Unrolls the kernel's folds until each thread loads about this many bytes at once.
  Stage& bytes_in_flight(int bytes);
  /// In each iteration of `loop`, asks L2 for what the iteration `distance` later loads from
  /// `tensor`.
  Stage& prefetch(const Tensor& tensor, const Loop& loop, int distance);
  /// Asks for few enough registers that this many blocks fit on a multiprocessor.
  Stage& launch_bounds(int min_blocks);

 private:
  friend class Schedule;
  Stage(stages::StageGraph& graph, Tensor tensor) : graph_(&graph), tensor_(std::move(tensor)) {}

  stages::Stage& data() const;
  int live(const Loop& loop, const char* directive) const;
  int unmarked(const Loop& loop, const char* directive) const;

  stages::StageGraph* graph_;
  Tensor tensor_;
};

/// A number or a name.
struct KnobValue {
  KnobValue(int number) : text(std::to_string(number)) {}
  KnobValue(std::string name) : text(std::move(name)) {}
  KnobValue(const char* name) : text(name) {}

  std::string text;
  bool is_hint = false;  // it is ignored, not refused, where it does not apply
};
/// Values for a schedule's knobs, by name.
using Knobs = std::map<std::string, KnobValue>;

/// A value: copy it to try another mapping of the same operator.
class Schedule {
 public:
  explicit Schedule(const std::vector<Tensor>& outputs, Knobs knobs = {});
  explicit Schedule(const Tensor& output, Knobs knobs = {});
  Schedule(const Schedule& other);
  Schedule& operator=(const Schedule& other);
  ~Schedule();

  Stage operator[](const Tensor& tensor);

  /// The value given for `name` when the schedule was made, else the first choice.
  int knob(const std::string& name, const std::vector<int>& choices);
  /// The same for a knob whose choices are names, such as those of strategies.
  std::string choice(const std::string& name, const std::vector<std::string>& choices);
  /// Refuses the knobs' values unless `holds`. The tuner then skips them.
  void constrain(bool holds, const std::string& rule) const;

  /// A copy of `source` that `readers`, or else all its readers, read instead. Place it with
  /// compute_at.
  Tensor cache_read(const Tensor& source, Memory memory, const std::vector<Tensor>& readers = {});
  /// The same with the copy's axes in another order in memory.
  Tensor cache_read(const Tensor& source, Memory memory, const std::vector<Tensor>& readers,
                    const Layout& layout);
  /// Moves the work of `tensor` into a new stage, which it then only copies. Place it with
  /// compute_at.
  Tensor cache_write(const Tensor& tensor, Memory memory);
  /// Moves a loop over reduced axes into a new root stage of partial results, as its last axis.
  /// The reduction then combines those.
  Tensor rfactor(const Loop& loop);

  /// Has the kernel of `host` store `guest` too. `axes` names, for each axis of the guest, one of
  /// the host's, whose reduced axes follow its others; by default they are the first. An axis of
  /// size 1 may name -1, and one of constant size may name a longer one. Returns the stage that now
  /// does the guest's work, which is inlined unless it is a reduction.
  Tensor store_with(const Tensor& guest, const Tensor& host, std::vector<int> axes = {});
  /// Merges reductions over one domain, none of which needs another, into one that takes a single
  /// pass over their terms. Returns that one.
  Tensor reduce_together(const std::vector<Tensor>& reductions);

  /// A copy of the schedule so far, for the calls whose sizes satisfy `condition`. Earlier
  /// specializations are tried first.
  Schedule& specialize(const Expr& condition);

  /// The loop nests so far.
  std::string loops() const;
  /// Which kernels a build makes for which sizes, and why the default schedule chose each.
  std::string explain() const;

 private:
  friend struct ScheduleAccess;
  struct State;
  std::unique_ptr<State> state_;
};

/// A schedule that is legal for any pipeline, and fast for elementwise ones, stencils, transposes
/// and reductions.
Schedule default_schedule(const std::vector<Tensor>& outputs, const Knobs& knobs = {});
Schedule default_schedule(const Tensor& output, const Knobs& knobs = {});

/// `arguments` is the signature. Root stages whose loops were left alone get the default mapping.
Module build(const Schedule& schedule, const std::vector<Argument>& arguments,
             const Target& target);

}  // namespace heddle
