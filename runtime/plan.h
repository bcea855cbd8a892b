// The launch plan: everything the host does for a call, as data.
#pragma once

#include <heddle/runtime.h>

#include <cstdint>
#include <string>
#include <vector>

namespace heddle::rt {

constexpr size_t kMaxParameters = 64;
constexpr size_t kMaxProgramLength = 4096;
constexpr size_t kMaxSlots = 8192;
constexpr size_t kMaxLaunchArguments = 400;
constexpr int64_t kMaxExtent = INT32_MAX;

/// The position in its program of the operation that yields a value.
using ValueId = uint32_t;

/// The numbers are part of the bundle format. Arithmetic is on int64 and saturates.
enum class Opcode : uint8_t {
  constant = 0,
  workspace = 1,  // its address
  status = 2,     // its address
  // Facts about argument `a`.
  extent = 3,    // of axis `b`
  stride = 4,    // of axis `b`, in elements
  address = 5,   // 0 for a scalar given by value
  is_dense = 6,  // in the parameter's layout
  reach = 7,     // elements from the lowest to the highest address
  scalar = 8,    // an integer's value or a float's bits
  // Functions of the values `a`, `b` and `c`.
  add = 9,
  sub = 10,
  mul = 11,
  div = 12,  // Euclidean, and 0 for a divisor of 0, as in Halide
  mod = 13,
  min = 14,
  max = 15,
  less = 16,
  equal = 17,
  select = 18,
  // With these, n / a is (mulhi(n, magic) + n) >> shift for every n >= 0.
  magic32 = 19,
  magic64 = 20,
  shift = 21,
};
constexpr Opcode kLastOpcode = Opcode::shift;

struct Op {
  Opcode code = Opcode::constant;
  uint32_t a = 0, b = 0, c = 0;
  int64_t constant = 0;
};
using Program = std::vector<Op>;

struct Check {
  ValueId holds = 0;
  std::string message;  // each {} stands for the next of `details`
  std::vector<ValueId> details;
};

struct Parameter {
  std::string name;
  std::string type_text;
  uint8_t role = HEDDLE_INPUT;
  DLDataType dtype{};
  std::vector<ValueId> shape;
  std::vector<uint8_t> layout;  // axes, outermost in memory first
  bool read_by_host = false;    // a scalar that shapes something

  bool is_written() const { return role == HEDDLE_OUTPUT || role == HEDDLE_IN_PLACE; }
  heddle_parameter view() const {
    return {name.c_str(), type_text.c_str(), role, static_cast<int32_t>(shape.size()), dtype};
  }
};

/// Machine code for the GPUs of one generation, from this one on.
struct Cubin {
  uint32_t arch = 0;
  std::string bytes;
};

/// One kernel.
struct Code {
  std::string symbol;
  std::string ptx;
  std::vector<Cubin> cubins = {};
};

struct Launch {
  std::string kernel;
  uint32_t threads = 1;
  ValueId blocks = 0;  // nothing is launched for 0
  ValueId shared_bytes = 0;
  std::vector<ValueId> arguments;
  uint32_t code = 0;  // a position among the plan's codes, if it has any
  /// The kernel itself waits for the one before it, so it may start while that one still runs.
  bool waits = false;
  uint32_t cluster_blocks = 1;
};

/// One way to run the operator. A call takes the first variant whose guards all hold.
struct Variant {
  std::string name;
  Program program;
  std::vector<Check> guards;
  ValueId zeroed_bytes = 0;  // of the workspace, before the first launch
  std::vector<Launch> launches;
};

struct Fault {
  uint32_t code = 0;    // what a kernel writes to heddle_status::fault
  std::string message;  // each {} stands for the next of heddle_status::details
};

/// Where a call keeps a value.
using Slot = uint16_t;

/// An Op whose values are slots. The steps of a routine fill one slot after another.
struct Step {
  Opcode code;
  Slot a, b, c;
};

/// What is left of a program to do, after the deciding steps of those before it.
struct Routine {
  Slot first_slot = 0;
  std::vector<Step> steps;
  /// The ends of the steps for its checks, and for its launches. The rest are for messages.
  size_t decided = 0, launched = 0;
  std::vector<Slot> slots;       // by ValueId
  std::vector<Slot> conditions;  // of its checks
};

/// A plan's programs in the form that calls run. Bundles do not hold it.
struct Linked {
  std::vector<int64_t> constants;  // the first slots
  Routine signature;
  std::vector<Routine> variants;
};

struct Plan {
  std::string name;
  std::string schedule;       // for people
  uint32_t arch = 0;          // 90 for sm_90
  uint32_t cuda_version = 0;  // of the compiler, as the driver counts: 13000 for 13.0
  Program program;
  std::vector<Parameter> parameters;
  std::vector<Check> checks;
  ValueId workspace_bytes = 0;
  std::vector<Fault> faults;
  std::vector<Variant> variants;
  std::vector<Code> codes;
  Linked linked;
};

/// Throws unless every index in the plan is in range, so that evaluating it is safe.
void validate(const Plan& plan);

/// Throws the fault that `status` holds, if any.
void check_status(const Plan& plan, const heddle_status& status);

std::string dtype_name(DLDataType dtype);

inline bool same_dtype(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

}  // namespace heddle::rt
