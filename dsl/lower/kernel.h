// A GPU kernel on its way from Halide's lowered statement to the printer.
#pragma once

#include "dsl/lower/block_shape.h"
#include "dsl/lower/kernel_pipeline.h"

namespace heddle::lower {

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

struct Kernel {
  Kernel(Variant& variant, const Stage& root)
      : variant(variant), root(root), name(root.name), min_blocks(root.min_blocks) {}

  static const LocalArray* find(const std::vector<LocalArray>& arrays, const std::string& name);
  bool is_global(const std::string& buffer) const;
  /// A name for a let, a loop or an array that no other has. The printer shows only the hint.
  std::string fresh(const std::string& hint);
  [[noreturn]] void refuse(const Stage* stage, const std::string& problem,
                           const std::string& fix) const;

  Variant& variant;
  const Stage& root;
  std::string name;  // launches with one name share their code
  int min_blocks;
  Stmt body;

  /// Halide has fused the thread loops and placed the barriers of a hand-written pipeline.
  bool is_hand_written = false;
  std::map<std::string, LoopTag> loops;  // by name, until they are mapped and unrolled
  std::map<std::string, const Stage*> stages;
  std::vector<Collective> collectives;

  BlockShape block;
  std::array<Expr, 3> grid;  // undefined along an axis that no loop is bound to
  Expr blocks = wide(1);
  std::vector<LocalArray> shared, registers;
  Expr shared_bytes = wide(0);
  std::vector<KernelParameter> parameters;

 private:
  int names_ = 0;
};

/// The part of a name that means something to a reader.
std::string hint_of(const std::string& name);

/// The kernels that compute a root stage.
std::vector<Kernel> lower_to_kernels(Variant& variant, const Variant::Step& step, int arch);

}  // namespace heddle::lower
