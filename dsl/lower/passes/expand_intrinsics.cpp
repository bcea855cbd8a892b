#include "dsl/graph/definitions.h"
#include "dsl/ir/intrinsics.h"
#include "dsl/ir/sealed.h"
#include "dsl/lower/halide/primitives.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

Expr expand_shuffle(const Shuffle* op) {
  std::vector<Expr> all;
  for (const Expr& vector : op->vectors) {
    for (int lane = 0; lane < vector.type().lanes(); ++lane) all.push_back(lane_of(vector, lane));
  }
  std::vector<Expr> picked;
  picked.reserve(op->indices.size());
  for (const int index : op->indices) picked.push_back(all[index]);
  return from_lanes(picked);
}

Expr reduce_pair(VectorReduce::Operator op, const Expr& a, const Expr& b) {
  switch (op) {
    case VectorReduce::Add: return a + b;
    case VectorReduce::SaturatingAdd: return in_primitives(saturating_add(a, b));
    case VectorReduce::Mul: return a * b;
    case VectorReduce::Min: return min(a, b);
    case VectorReduce::Max: return max(a, b);
    case VectorReduce::And: return a && b;
    default: return a || b;
  }
}

Expr expand_vector_reduce(const VectorReduce* op) {
  const int factor = op->value.type().lanes() / op->type.lanes();
  std::vector<Expr> totals(op->type.lanes());
  for (int lane = 0; lane < op->value.type().lanes(); ++lane) {
    Expr& total = totals[lane / factor];
    const Expr term = lane_of(op->value, lane);
    total = total.defined() ? reduce_pair(op->op, total, term) : term;
  }
  return from_lanes(totals);
}

// PTX's shfl.sync, as Halide's gpu_lanes calls it: (members, value, operand, limits).
Expr expand_halide_shuffle(const Call* op) {
  const Expr lane = variable(kThreadIndex) % kWarpSize;
  const Expr& operand = op->args[2];
  const Expr segment = (op->args[3] >> 8) & 31;
  const Expr limit = (lane & segment) | (op->args[3] & 31 & ~segment);
  Expr source = (lane & segment) | (operand & 31 & ~segment);
  if (op->name.find(".down.") != std::string::npos)
    source = select(lane + operand <= limit, lane + operand, lane);
  if (op->name.find(".up.") != std::string::npos)
    source = select(lane - operand >= limit, lane - operand, lane);
  return shuffle_call(op->args[1], simplify(source), kWarpSize);
}

Expr expand_call(const Call* op) {
  if (const Expr operation = opened(op); !operation.same_as(op))
    return may_overflow(operation) ? Expr() : operation;
  if (Call::as_tag(op) != nullptr) return op->args[0];
  if (op->is_intrinsic({Call::shift_left, Call::shift_right}) && is_const_zero(op->args[1]))
    return op->args[0];
  if (starts_with(op->name, "llvm.nvvm.shfl.sync.")) return expand_halide_shuffle(op);
  if (!op->is_intrinsic(Call::gpu_thread_barrier)) return {};
  return sync_statement(kWholeBlock).as<Evaluate>()->value;
}

Expr expand(const Expr& e) {
  Expr expanded;
  if (const auto* call = e.as<Call>()) expanded = expand_call(call);
  if (const auto* shuffle = e.as<Shuffle>()) expanded = expand_shuffle(shuffle);
  if (const auto* reduce = e.as<VectorReduce>()) expanded = expand_vector_reduce(reduce);
  if (const auto* copies = e.as<Broadcast>();
      copies != nullptr && copies->value.type().is_vector()) {
    expanded = Shuffle::make_concat(std::vector<Expr>(copies->lanes, copies->value));
  }
  return expanded.defined() ? rewrite(expanded, expand) : expanded;
}

}  // namespace

Stmt expand_intrinsics(const Stmt& s) {
  return rewrite(s, expand);
}

}  // namespace heddle::lower
