#pragma once

#include <array>

#include "runtime/plan.h"

namespace heddle::rt {

/// The memory that a call borrows besides its tensors.
struct Scratch {
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
  heddle_status* status = nullptr;
};

/// The result of an operation that is a function of other values.
int64_t compute(Opcode code, int64_t a, int64_t b, int64_t c);

/// Runs a program of a valid plan on checked arguments, only as far as it is asked to.
class Evaluator {
 public:
  Evaluator(const Plan& plan, const heddle_arg* args) : plan_(plan), args_(args) {}

  void start(const Program& program, const Scratch& scratch = {});
  int64_t operator[](ValueId id);

  const Check* first_failure(const std::vector<Check>& checks);
  std::string message(const Check& check);

 private:
  int64_t evaluate(const Op& op) const;

  const Plan& plan_;
  const heddle_arg* args_;
  const Program* program_ = nullptr;
  Scratch scratch_;
  size_t known_ = 0;
  std::array<int64_t, kMaxProgramLength> values_;  // not cleared, which would cost each call
};

}  // namespace heddle::rt
