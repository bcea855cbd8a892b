// One call of a plan, on any target: checks the arguments, picks a variant, and issues its
// launches.
#pragma once

#include "runtime/evaluator.h"
#include "runtime/plan.h"

namespace heddle::rt {

/// A launch with its values worked out. Each argument lies in the low bytes of its int64.
struct ReadyLaunch {
  size_t variant = 0, index = 0;
  int64_t blocks = 0, shared_bytes = 0;
  void** arguments = nullptr;
};

/// What a target has to do for a call.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual void zero(void* memory, size_t bytes) = 0;
  virtual void launch(const ReadyLaunch& launch) = 0;
};

class Call {
 public:
  /// Checks the inputs' and scalars' types and sizes. Outputs and data pointers may still be unset.
  Call(const Plan& plan, const heddle_arg* args, size_t count);

  void output_shape(size_t index, int64_t* shape, int64_t* strides) const;
  size_t workspace_bytes() const { return workspace_bytes_; }

  /// Checks the outputs and all memory, and picks the variant, whose index it returns.
  /// `unmet` gets the guard that ruled out each variant before it.
  size_t prepare(DLDeviceType device_type, const Scratch& scratch,
                 std::vector<std::string>* unmet = nullptr);
  /// After `prepare`: the device that holds the tensors, or -1 if any will do.
  int device_id() const { return device_id_ >= 0 ? device_id_ : managed_device_id_; }
  /// After `prepare`: the most shared memory that a block of the variant takes.
  int64_t shared_bytes();
  /// After `prepare`, unless that took the last variant: picks the next one that takes the call.
  size_t take_next_variant(std::vector<std::string>* unmet = nullptr);

  /// Issues the launches, after `prepare`.
  void run(Executor& executor);

 private:
  template <typename... Parts>
  [[noreturn]] void refuse(size_t index, const Parts&... parts) const;

  const DLTensor* tensor_at(size_t index) const;
  void check_scalar(size_t index) const;
  void check_type(size_t index) const;
  void check_shape(size_t index) const;
  void check_placement(size_t index, DLDeviceType device_type);
  void check_scratch(const Scratch& scratch) const;
  void check_overlaps(const Scratch& scratch);

  const Plan& plan_;
  const heddle_arg* args_;
  Evaluator values_;
  std::array<std::array<int64_t, HEDDLE_MAX_RANK>, kMaxParameters> shapes_;
  size_t workspace_bytes_ = 0;
  void* workspace_ = nullptr;
  size_t variant_ = 0, next_variant_ = 0;
  int device_id_ = -1, managed_device_id_ = -1;
};

}  // namespace heddle::rt
