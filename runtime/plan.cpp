#include "runtime/plan.h"

#include <algorithm>
#include <iterator>

#include "runtime/text.h"

namespace heddle::rt {
namespace {

void expect(bool holds, const char* what) {
  if (!holds) fail(HEDDLE_ERROR_FILE, "the launch plan is invalid: ", what);
}

void validate_ids(const std::vector<ValueId>& ids, const Program& program) {
  for (const ValueId id : ids) expect(id < program.size(), "a value is undefined");
}

void validate_checks(const std::vector<Check>& checks, const Program& program) {
  for (const Check& check : checks) {
    validate_ids({check.holds}, program);
    validate_ids(check.details, program);
  }
}

void validate_fact(const Op& op, const Plan& plan, bool is_signature) {
  expect(op.a < plan.parameters.size(), "an argument is undefined");
  const Parameter& parameter = plan.parameters[op.a];
  const bool is_scalar = parameter.role == HEDDLE_SCALAR;
  expect(op.code == Opcode::address || is_scalar == (op.code == Opcode::scalar),
         "a tensor is taken for a scalar, or the reverse");
  expect((op.code != Opcode::extent && op.code != Opcode::stride) || op.b < parameter.shape.size(),
         "an axis is undefined");
  expect(!is_signature || parameter.role != HEDDLE_OUTPUT, "a shape depends on an output");
}

void validate_program(const Program& program, const Plan& plan, bool is_signature) {
  expect(program.size() <= kMaxProgramLength, "a program is longer than 4096 operations");
  for (size_t at = 0; at < program.size(); ++at) {
    const Op& op = program[at];
    expect(op.code <= kLastOpcode, "an operation is unknown");
    if (op.code >= Opcode::add) {
      expect(std::max({op.a, op.b, op.c}) < at, "a value is used before it is defined");
    } else if (op.code >= Opcode::extent) {
      validate_fact(op, plan, is_signature);
    } else {
      expect(op.code == Opcode::constant || !is_signature, "a shape depends on the workspace");
    }
  }
}

void validate_parameter(const Parameter& parameter, const Program& program) {
  expect(parameter.role <= HEDDLE_SCALAR, "a role is unknown");
  const uint8_t bits = parameter.dtype.bits;
  expect(parameter.dtype.lanes == 1 && (bits == 8 || bits == 16 || bits == 32 || bits == 64),
         "a type is unknown");
  expect(parameter.shape.size() <= HEDDLE_MAX_RANK, "a rank is above 8");
  validate_ids(parameter.shape, program);
  std::vector<uint8_t> axes(parameter.shape.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) axes[axis] = static_cast<uint8_t>(axis);
  expect(std::is_permutation(axes.begin(), axes.end(), parameter.layout.begin(),
                             parameter.layout.end()),
         "a layout is no permutation");
}

}  // namespace

void validate(const Plan& plan) {
  expect(plan.parameters.size() <= kMaxParameters, "it has more than 64 parameters");
  validate_program(plan.program, plan, true);
  for (const Parameter& parameter : plan.parameters) validate_parameter(parameter, plan.program);
  validate_checks(plan.checks, plan.program);
  validate_ids({plan.workspace_bytes}, plan.program);
  expect(!plan.variants.empty(), "it has no variant");
  for (const Variant& variant : plan.variants) {
    validate_program(variant.program, plan, false);
    validate_checks(variant.guards, variant.program);
    validate_ids({variant.zeroed_bytes}, variant.program);
    for (const Launch& launch : variant.launches) {
      expect(launch.arguments.size() <= kMaxLaunchArguments, "a kernel has over 400 arguments");
      expect(launch.cluster_blocks >= 1 && launch.cluster_blocks <= 8,
             "a cluster does not have from 1 to 8 blocks");
      validate_ids({launch.blocks, launch.shared_bytes}, variant.program);
      validate_ids(launch.arguments, variant.program);
    }
  }
}

void check_status(const Plan& plan, const heddle_status& status) {
  if (status.fault == 0) return;
  for (const Fault& fault : plan.faults) {
    if (fault.code == status.fault) {
      fail(HEDDLE_ERROR_DATA,
           filled_in(fault.message, status.details, [](int64_t detail) { return detail; }));
    }
  }
  fail(HEDDLE_ERROR_DATA, "the status block holds a fault that is not from ", plan.name,
       ": another module wrote it, or it was never zeroed");
}

std::string dtype_name(DLDataType dtype) {
  const int bits = dtype.bits;
  const std::string lanes = dtype.lanes == 1 ? "" : cat("x", dtype.lanes);
  switch (dtype.code) {
    case kDLInt: return cat("i", bits, lanes);
    case kDLUInt: return cat("u", bits, lanes);
    case kDLFloat: return cat("f", bits, lanes);
    case kDLBfloat: return cat("bf", bits, lanes);
    case kDLFloat8_e4m3fn: return cat("f8e4m3", lanes);
    case kDLFloat8_e5m2: return cat("f8e5m2", lanes);
    case kDLBool: return cat("bool", lanes);
    default: return cat("DLPack type ", int{dtype.code}, " of ", bits, " bits", lanes);
  }
}

}  // namespace heddle::rt
