// One variant of a module while it is lowered: what its code may take for granted, and the guards
// that make those things true.
#pragma once

#include <list>

#include "dsl/ir/magnitude.h"
#include "dsl/lower/signature.h"

namespace heddle::lower {

/// With 32-bit offsets nothing is larger than this, which leaves room for tails and partial sums.
constexpr int64_t kNarrowLimit = int64_t{1} << 30;

enum class Offsets {
  narrow,     // 32 bits
  wide_flat,  // 64 bits for addresses and flat indices, 32 for the rows that they divide into
  wide,       // 64 bits wherever a value could need them
};

/// What a pass may ask to take for granted.
enum class Assumption {
  typical_size,  // a row is longer than a vector; a `likely` condition holds
  multiple,      // a size or an offset is a multiple of the vector width
  alignment,     // of a pointer
  positive,      // a divisor
  headroom,      // a size stays a little short of 2^31
  small,         // so do sums and products of sizes
  large_call,    // see Intrinsic::is_small_call
};

struct VariantKind {
  std::string name;
  Offsets offsets = Offsets::wide;
  bool dense_inputs = false, dense_outputs = false;
  std::vector<Assumption> allowed;
  bool has_dense_rows = false;  // in the tensors that are not dense as a whole
  bool is_for_gpu = true;
};

/// Thrown when a guard is false for every call.
struct NeverTaken : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Whether the kernel of `root` has a split with Tail::align, which is for rows of odd length.
bool aligns_rows(const StageGraph& graph, const Stage& root);

class Variant {
 public:
  Variant(const Signature& signature, const Specialization& specialization, VariantKind kind);

  const Signature& signature() const { return signature_; }
  const StageGraph& graph() const { return graph_; }
  const VariantKind& kind() const { return kind_; }
  HostValues& host() { return host_; }
  std::vector<Requirement> guards() const;
  bool is_narrow() const { return kind_.offsets == Offsets::narrow; }
  Type offset_type() const { return is_narrow() ? i32 : i64; }

  /// Adds a guard. Its message completes "needs that ...".
  void require(const Requirement& guard);
  /// Whether the host condition holds, or may be assumed. `assume` also adds its guard.
  bool may_assume(const Expr& condition, Assumption assumption) const;
  bool assume(const Expr& condition, Assumption assumption);
  /// `is_small`, or a constant where the specialization or a guard decides it.
  Expr settled(const Expr& is_small);
  /// The same for the guard that an integer cannot overflow.
  bool may_assume_small(const Magnitude& size) const;
  void require_at_most(const Magnitude& size, double limit);
  /// Says which root stage the assumptions from now on are for.
  void start(const Stage& root);
  /// The conditions that `assume` has added as guards.
  std::vector<Expr> assumed(Assumption assumption) const;
  bool is_scalar_argument(const Variable* var) const;
  bool guards_a_scalar() const;

  const Storage& storage(const Tensor& tensor) const { return storage_.at(id_of(tensor)); }
  bool is_dense(const Storage& storage) const;
  /// Whether neighbours along the innermost axis are neighbours in memory.
  bool has_dense_rows(const Storage& storage) const {
    return kind_.has_dense_rows || is_dense(storage);
  }
  /// Null for a buffer that holds no tensor.
  const Storage* storage_in(const std::string& buffer) const;
  bool is_in_place(const Tensor& tensor) const;
  bool is_in_workspace(const std::string& buffer) const;
  /// These give `buffer` a place in the workspace, and return its address.
  Expr allocate(const std::string& buffer, const Expr& bytes);
  Expr allocate_cleared(const std::string& buffer, const Expr& bytes);
  /// At the start of the workspace, before each call.
  Expr cleared_bytes() const;
  /// Says that under this condition the first kernel clears it.
  void leave_fault_flag_to_a_kernel(const Expr& condition) { kernel_clears_flag_ = condition; }
  /// With the values that this variant has named written out, as far as they follow from
  /// parameters.
  Expr in_parameters(const Expr& value) const;
  Expr workspace_bytes() const { return folded(in_parameters(cleared_bytes_ + other_bytes_)); }
  /// Keeps, for the kernels that refer to it, a stage whose loops the lowering chose.
  const Stage& keep(Stage stage) { return kept_stages_->emplace_back(std::move(stage)); }

  /// The root stages that run, in order. One that checks its data while it stores in place is there
  /// twice: first as a rehearsal, which only looks for faults.
  struct Step {
    const Stage* root = nullptr;
    bool is_rehearsal = false;
  };
  const std::vector<Step>& steps() const { return steps_; }
  /// The address of the flag that a fault sets, or 0 if no store waits for it.
  Expr fault_flag() const;
  /// The condition under which a step may store.
  Expr may_commit(const Step& step) const;

  /// By id, the folds whose pieces a block shares, and the condition on sizes for that.
  std::map<int64_t, Expr> shared_folds;

 private:
  void plan_steps();
  bool allows(Assumption assumption) const;

  const Signature& signature_;
  const StageGraph& graph_;
  VariantKind kind_;
  HostValues host_;
  std::map<std::string, Storage> storage_;
  std::vector<Requirement> guards_;
  std::map<double, std::vector<Magnitude>> bounded_;  // by their limit; none covers another
  std::map<Assumption, std::set<Expr, IRDeepCompare>> assumed_;
  Expr cleared_bytes_ = wide(0), other_bytes_ = wide(0);
  Expr condition_, kernel_clears_flag_ = const_false();
  std::shared_ptr<std::list<Stage>> kept_stages_ = std::make_shared<std::list<Stage>>();
  bool has_folds_ = false, is_minor_stage_ = false, has_odd_rows_ = false;
  std::vector<Step> steps_;
  std::set<const Stage*> gated_;
};

}  // namespace heddle::lower
