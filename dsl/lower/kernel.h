// A GPU kernel on its way from Halide's lowered statement to the printer.
#pragma once

#include "dsl/ir/steps.h"
#include "dsl/lower/block_shape.h"
#include "dsl/lower/halide/kernel_pipeline.h"

namespace heddle::lower {

constexpr int kWidestAccess = 16;  // bytes
constexpr int kFirstArchWithClusters = 90;

/// An array in shared memory or in each thread's registers.
struct LocalArray {
  std::string name;
  Type type;
  Expr size;                     // in elements; for shared memory, a host value
  const Stage* stage = nullptr;  // for errors
  Expr offset = Expr();          // in bytes, into the block's shared memory
  bool is_distributed = false;   // registers whose elements are spread over the threads
};

struct KernelParameter {
  std::string name;
  Type type;   // of the elements, for a buffer
  Expr value;  // a host value
  bool is_buffer = false, is_written = false;
};

/// The body of a kernel after one pass.
struct Snapshot {
  const char* pass;
  double milliseconds;
  Stmt body;
};

struct Kernel;

/// Makes the code of a stage a part of a kernel that has more to do.
struct Fitting {
  /// Changes the flat code of one thread, before its loads are put in order.
  std::function<Stmt(const Stmt&, Kernel&)> edit;
  int threads = 0;  // along thread_x, however few its loops need
  int part = 0;     // the parts of one kernel have different numbers, and so different names
};

struct Kernel {
  Kernel(Variant& variant, const Stage& root, Fitting fitting = {})
      : variant(variant),
        root(root),
        name(root.name),
        min_blocks(root.min_blocks),
        fitting(std::move(fitting)) {}

  static const LocalArray* find(const std::vector<LocalArray>& arrays, const std::string& name);
  bool is_global(const std::string& buffer) const;
  /// The elements that one instruction may move, in a dense access whose index has this alignment.
  int access_width(const std::string& buffer, Type type, const ModulusRemainder& index) const;
  Expr rank_in_cluster() const;
  /// A name for a let, a loop or an array that no other has. The printer shows only the hint.
  std::string fresh(const std::string& hint);
  /// Adds a let for `value`, and returns its variable. Leaves alone what needs no name, and what
  /// the host can work out, which later passes must see as such.
  Expr named(Steps& steps, const std::string& hint, const Expr& value);
  /// Takes the result of `run` as the body, and adds that to the history.
  void apply(const char* pass, const std::function<Stmt()>& run);
  [[noreturn]] void refuse(const Stage* stage, const std::string& problem,
                           const std::string& fix) const;

  Variant& variant;
  const Stage& root;
  std::string name;  // launches with one name share their code
  int min_blocks;
  Fitting fitting;
  int arch = 0;
  Stmt body;
  std::vector<Snapshot> history;

  /// Halide has fused the thread loops and placed the barriers of a hand-written pipeline.
  bool is_hand_written = false;
  std::map<std::string, LoopTag> loops;  // by name
  std::map<std::string, const Stage*> stages;
  std::vector<Collective> collectives;

  BlockShape block;
  std::array<Expr, 3> grid;  // undefined along an axis that no loop is bound to
  Expr blocks = wide(1);
  int cluster_blocks = 1;
  bool is_first = false;  // of the launches of a sort, in the calls that give it blocks
  std::vector<LocalArray> shared, registers;
  Expr shared_bytes = wide(0);
  /// The bytes to which guards align the caller's buffers. All others start at a multiple of 16.
  std::map<std::string, int> aligned_bytes;
  /// The buffers whose stored vectors are to leave L2 first.
  std::set<std::string> used_once;
  std::vector<KernelParameter> parameters;

 private:
  int names_ = 0;
};

}  // namespace heddle::lower
