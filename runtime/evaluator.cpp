#include "runtime/evaluator.h"

#include <algorithm>
#include <cstring>

#include "runtime/tensor_view.h"

namespace heddle::rt {
namespace {

int64_t euclidean_mod(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  const int64_t rest = a % b;
  if (rest >= 0) return rest;
  return b < 0 ? rest - b : rest + b;
}

int64_t euclidean_div(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return saturating_mul(a, b);
  if (a % b >= 0) return a / b;
  return b < 0 ? a / b + 1 : a / b - 1;
}

int ceil_log2(int64_t divisor) {
  return divisor <= 1 ? 0 : 64 - __builtin_clzll(divisor - 1);
}

// Granlund and Montgomery, "Division by invariant integers using multiplication", section 4.
template <typename Wide>
int64_t magic(int64_t divisor) {
  if (divisor <= 0) return 0;
  const Wide excess = (Wide{1} << ceil_log2(divisor)) - divisor;
  return static_cast<int64_t>((excess << (sizeof(Wide) * 4)) / divisor + 1);
}

int64_t scalar_bits(const heddle_arg& arg, DLDataType dtype) {
  if (arg.kind == HEDDLE_ARG_TENSOR) return 0;
  if (dtype.code != kDLFloat) return arg.value.integer;
  const double real =
      arg.kind == HEDDLE_ARG_INT ? static_cast<double>(arg.value.integer) : arg.value.real;
  int64_t bits = 0;
  if (dtype.bits == 64) {
    std::memcpy(&bits, &real, sizeof real);
  } else {
    const auto narrow = static_cast<float>(real);
    std::memcpy(&bits, &narrow, sizeof narrow);
  }
  return bits;
}

int64_t fact(const Op& op, const heddle_arg& arg, const Parameter& parameter) {
  if (op.code == Opcode::scalar) return scalar_bits(arg, parameter.dtype);
  if (arg.kind != HEDDLE_ARG_TENSOR) return 0;
  const DLTensor& tensor = *arg.value.tensor;
  switch (op.code) {
    case Opcode::extent: return tensor.shape[op.b];
    case Opcode::stride:
      return tensor.shape[op.b] > 1 ? stride_of(tensor, static_cast<int>(op.b)) : 1;
    case Opcode::address: return address_of(tensor);
    case Opcode::is_dense: return is_dense(tensor, parameter.layout) ? 1 : 0;
    default: {
      const ByteRange range = bytes_of(tensor);
      return saturating_add(range.last, -range.first) / (tensor.dtype.bits / 8);
    }
  }
}

}  // namespace

int64_t compute(Opcode code, int64_t a, int64_t b, int64_t c) {
  __extension__ using Uint128 = unsigned __int128;
  switch (code) {
    case Opcode::add: return saturating_add(a, b);
    case Opcode::sub: return saturating_add(a, saturating_mul(b, -1));
    case Opcode::mul: return saturating_mul(a, b);
    case Opcode::div: return euclidean_div(a, b);
    case Opcode::mod: return euclidean_mod(a, b);
    case Opcode::min: return std::min(a, b);
    case Opcode::max: return std::max(a, b);
    case Opcode::less: return a < b ? 1 : 0;
    case Opcode::equal: return a == b ? 1 : 0;
    case Opcode::select: return a != 0 ? b : c;
    case Opcode::magic32: return magic<uint64_t>(a);
    case Opcode::magic64: return magic<Uint128>(a);
    default: return ceil_log2(a);
  }
}

void Evaluator::start(const Program& program, const Scratch& scratch) {
  program_ = &program;
  scratch_ = scratch;
  known_ = 0;
}

int64_t Evaluator::operator[](ValueId id) {
  for (; known_ <= id; ++known_) values_[known_] = evaluate((*program_)[known_]);
  return values_[id];
}

int64_t Evaluator::evaluate(const Op& op) const {
  if (op.code >= Opcode::add) return compute(op.code, values_[op.a], values_[op.b], values_[op.c]);
  switch (op.code) {
    case Opcode::constant: return op.constant;
    case Opcode::workspace: return reinterpret_cast<intptr_t>(scratch_.workspace);
    case Opcode::status: return reinterpret_cast<intptr_t>(scratch_.status);
    default: return fact(op, args_[op.a], plan_.parameters[op.a]);
  }
}

const Check* Evaluator::first_failure(const std::vector<Check>& checks) {
  for (const Check& check : checks) {
    if ((*this)[check.holds] == 0) return &check;
  }
  return nullptr;
}

std::string Evaluator::message(const Check& check) {
  std::vector<int64_t> details;
  details.reserve(check.details.size());
  for (const ValueId id : check.details) details.push_back((*this)[id]);
  return fill_in(check.message, details.data(), details.size());
}

}  // namespace heddle::rt
