#include "runtime/evaluator.h"

#include <algorithm>
#include <cstring>

#include "runtime/text.h"

namespace heddle::rt {
namespace {

// Most divisors are powers of two, and a division takes as long as ten other operations.
int64_t euclidean_mod(int64_t a, int64_t b) {
  if (is_power_of_two(b)) return a & (b - 1);
  if (b == 0 || b == -1) return 0;
  const int64_t rest = a % b;
  if (rest >= 0) return rest;
  return b < 0 ? rest - b : rest + b;
}

int64_t euclidean_div(int64_t a, int64_t b) {
  if (is_power_of_two(b)) return a >> __builtin_ctzll(b);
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

// References, so that only the operands that an operation has are read.
template <typename Otherwise>
int64_t apply(Opcode code, const int64_t& a, const int64_t& b, const int64_t& c,
              const Otherwise& otherwise) {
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
    case Opcode::shift: return ceil_log2(a);
    default: return otherwise();
  }
}

}  // namespace

int64_t compute(Opcode code, int64_t a, int64_t b, int64_t c) {
  return apply(code, a, b, c, [] { return 0; });
}

Evaluator::Evaluator(const Plan& plan, const heddle_arg* args) : plan_(plan), args_(args) {
  std::copy(plan.linked.constants.begin(), plan.linked.constants.end(), values_.begin());
}

bool Evaluator::decide(const Routine& routine) {
  routine_ = &routine;
  run(0, routine.decided);
  return std::none_of(routine.conditions.begin(), routine.conditions.end(),
                      [&](Slot slot) { return values_[slot] == 0; });
}

std::string Evaluator::explain(const std::vector<Check>& checks) {
  run(routine_->decided, routine_->steps.size());
  const Check& failed = *std::find_if(
      checks.begin(), checks.end(), [&](const Check& check) { return (*this)[check.holds] == 0; });
  return filled_in(failed.message, failed.details, [&](ValueId id) { return (*this)[id]; });
}

const Footprint& Evaluator::footprint(size_t index) {
  if (!has_footprint_[index])
    footprints_[index] = footprint_of(*args_[index].value.tensor, plan_.parameters[index].layout);
  has_footprint_[index] = true;
  return footprints_[index];
}

// With everything inlined, a step costs one jump and its arithmetic.
__attribute__((flatten)) void Evaluator::run(size_t first, size_t last) {
  int64_t* result = values_.data() + routine_->first_slot + first;
  const Step* const end = routine_->steps.data() + last;
  for (const Step* step = routine_->steps.data() + first; step != end; ++step) {
    *result++ = apply(step->code, values_[step->a], values_[step->b], values_[step->c],
                      [&] { return fact(*step); });
  }
}

int64_t Evaluator::fact(const Step& step) {
  if (step.code == Opcode::workspace) return reinterpret_cast<intptr_t>(scratch_.workspace);
  if (step.code == Opcode::status) return reinterpret_cast<intptr_t>(scratch_.status);
  const heddle_arg& arg = args_[step.a];
  if (step.code == Opcode::scalar) return scalar_bits(arg, plan_.parameters[step.a].dtype);
  if (arg.kind != HEDDLE_ARG_TENSOR) return 0;
  const DLTensor& tensor = *arg.value.tensor;
  switch (step.code) {
    case Opcode::extent: return tensor.shape[step.b];
    case Opcode::stride: return tensor.shape[step.b] > 1 ? stride_of(tensor, step.b) : 1;
    case Opcode::address: return address_of(tensor);
    case Opcode::is_dense: return footprint(step.a).is_dense ? 1 : 0;
    default: return footprint(step.a).reach;
  }
}

}  // namespace heddle::rt
