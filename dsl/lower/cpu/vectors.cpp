#include "dsl/lower/cpu/vectors.h"

#include <algorithm>

#include "dsl/ir/folds.h"
#include "dsl/ir/host_values.h"

namespace heddle::lower {
namespace {

// A gather takes a few instructions for each lane, which the arithmetic around it must repay.
constexpr int kOperationsForEachGather = 12, kOperationsOfAFunction = 24;

// Whether only its mask differs between the lanes.
bool checks_one_value(const Call& check, const Slopes& slopes) {
  const auto is_flat = [&](const Expr& operand) { return slopes.of(operand).is_flat(); };
  return is_flat(check.args[0]) && std::all_of(check.args.begin() + 2, check.args.end(), is_flat);
}

// A clamped coordinate mostly moves, and a tensor's innermost stride is mostly 1.
int64_t usual_step(const Expr& step) {
  const auto* choice = step.as<Select>();
  if (choice == nullptr) return constant_value(step).value_or(1);
  return std::max({usual_step(choice->true_value), usual_step(choice->false_value), int64_t{1}});
}

bool is_load(const Call* call) {
  return intrinsic_of(call) == Intrinsic::load;
}

}  // namespace

class Vectors::Widening {
 public:
  Widening(Vectors& vectors, Expr step, int lanes, Expr is_active)
      : vectors_(vectors),
        slopes_(vectors.slopes_),
        step_(std::move(step)),
        lanes_(lanes),
        is_active_(std::move(is_active)) {}

  Write written(const Write& write) {
    if (slopes_.of(write.offset).is_flat())
      return {write.buffer, once(write.offset), in_any_lane(write.mask), once(write.value)};
    const Expr index = ramp_of(write.offset), mask = mask_of(write.mask);
    if (!uses(write.offset, kLane)) return {write.buffer, index, mask, vector_of(write.value)};
    // With no mask, a reduction's state can stay in registers.
    const Expr all = const_true(lanes_), value = vector_of(write.value);
    const Expr old = load_call(value.type(), write.buffer, index, all);
    return {write.buffer, index, all, is_const_one(mask) ? value : Select::make(mask, value, old)};
  }

 private:
  Expr once(const Expr& flat) { return vectors_.once(flat); }
  Expr vector_of(const Expr& e) { return spread(widened(e), lanes_); }

  // The parts that all lanes share stay in sight.
  Expr conjunction(const Expr& mask) {
    const auto* parts = mask.as<And>();
    if (parts == nullptr || slopes_.of(mask).is_flat()) return vector_of(mask);
    return both(conjunction(parts->a), conjunction(parts->b));
  }
  Expr mask_of(const Expr& mask) { return both(conjunction(mask), is_active_); }

  Expr in_any_lane(const Expr& mask) {
    if (slopes_.of(mask).is_flat()) return once(mask);
    return VectorReduce::make(VectorReduce::Or, mask_of(mask), 1);
  }

  Expr ramp(const Expr& e, const Expr& slope) {
    const Expr moved = uses(e, kLane) ? once(e) : once(e) + cast(e.type(), slope * step_);
    return Ramp::make(moved, folded(cast(e.type(), slope)), lanes_);
  }
  Expr ramp_of(const Expr& offset) { return ramp(offset, Expr(vectors_.stride_of(offset))); }

  Expr widened(const Expr& e) {
    const Slope& slope = slopes_.of(e);
    if (slope.is_flat()) return once(e);
    Expr& known = known_[e];
    if (known.defined()) return known;
    if (slope.step.defined() && !slope.wraps) return known = ramp(e, once(slope.step));
    Values v = operands_of(e);
    const auto* call = e.as<Call>();
    const Type type = e.type().with_lanes(lanes_);
    switch (intrinsic_of(e).value_or(Intrinsic::opaque)) {
      case Intrinsic::load: return known = loaded(*call);
      case Intrinsic::fold: {
        Fold fold = as_fold(e).value();
        fold.count = widened(fold.count);
        for (Expr& value : fold.start) value = vector_of(value);
        for (Expr& value : fold.next) value = vector_of(value);
        return known = fold.call();
      }
      case Intrinsic::fold_state:
        return known = call_to(Intrinsic::fold_state, type, v, attributes_of(call));
      case Intrinsic::fold_result:
        return known = call_to(Intrinsic::fold_result, type, {widened(v[0])}, attributes_of(call));
      case Intrinsic::report_unless:
        if (!checks_one_value(*call, slopes_)) {
          for (Expr& operand : v) operand = vector_of(operand);
          v[1] = mask_of(call->args[1]);
          return known = with_operands(e, v);
        }
        for (size_t i = 0; i < v.size(); ++i) v[i] = i == 1 ? in_any_lane(v[i]) : once(v[i]);
        return known = with_operands(e, v);
      default:
        for (Expr& operand : v) operand = vector_of(operand);
        return known = with_operands(e, v);
    }
  }

  Expr loaded(const Call& load) {
    const Expr &offset = load.args[0], &mask = load.args[1];
    if (slopes_.of(offset).is_flat())
      return load_call(load.type, text_of(&load), once(offset), in_any_lane(mask));
    Expr vector = load_call(load.type.with_lanes(lanes_), text_of(&load),
                            vectors_.stride_of(offset) != 0 ? ramp_of(offset) : vector_of(offset),
                            uses(offset, kLane) ? const_true(lanes_) : mask_of(mask));
    const Expr& ahead = vectors_.offsets_ahead_[&load];
    if (!ahead.defined()) return vector;
    return after_prefetches(text_of(&load), once(ahead) + step_, vector);
  }

  Vectors& vectors_;
  const Slopes& slopes_;
  Expr step_;
  int lanes_;
  Expr is_active_;
  std::map<Expr, Expr, Halide::ExprCompare> known_;
};

Vectors::Vectors(Point point, bool has_strides)
    : point_(std::move(point)), slopes_(as_expression(point_), has_strides) {
  for (const Write& write : point_) {
    const Slope& slope = slopes_.of(write.offset);
    inspect_access(write.offset, write.mask);
    // Where all lanes store to one element, none may have to see what the one before it stored.
    const auto reads_it = [&](const Call* call) {
      return is_load(call) && text_of(call) == write.buffer &&
             graph_equal(call->args[0], write.offset);
    };
    const bool stores_once =
        slopes_.of(write.value).is_flat() && !contains<Call>(write.value, reads_it);
    is_possible_ = is_possible_ && (slope.is_flat() ? stores_once : stride_of(write.offset) == 1);
  }
  const Expr all = as_expression(point_);
  walk(all, [&](const Expr& e) { e.same_as(all) || e.as<StringImm>() ? void() : inspect(e); }, {});
}

// In the pieces that are taken in vectors. 0 for a gather.
int64_t Vectors::stride_of(const Expr& offset) const {
  const Slope& slope = slopes_.of(offset);
  if (!slope.step.defined() || slope.is_far || is_inside_fold(slope.step)) return 0;
  const int64_t stride = usual_step(slope.step);
  return std::abs(stride) == 1 || is_short_stride(Expr(stride)) ? stride : 0;
}

void Vectors::inspect_access(const Expr& offset, const Expr& mask) {
  const Slope& slope = slopes_.of(offset);
  if (slope.is_flat()) return;
  if (const int64_t stride = stride_of(offset); stride == 0) {
    ++gathers_;
    is_possible_ = is_possible_ && !is_inside_fold(offset);
  } else if (!is_const(slope.step)) {
    const Expr has_it = slope.step == Expr(stride);
    const bool may_be_off = slopes_.of(mask).is_flat() && !is_inside_fold(mask);
    are_dense_ = both(are_dense_, may_be_off ? has_it || !mask : has_it);
  }
}

void Vectors::inspect(const Expr& e) {
  const auto* call = e.as<Call>();
  const std::optional<Intrinsic> intrinsic = intrinsic_of(e);
  if (call != nullptr && !intrinsic && !call->is_pure()) is_possible_ = false;
  const Values v = operands_of(e);
  if (v.empty() || slopes_.of(e).step.defined()) return;
  ++operations_;
  if (intrinsic == Intrinsic::fast_exp2 || (intrinsic == Intrinsic::sealed_call && e.type() == f32))
    operations_ += kOperationsOfAFunction;
  if (intrinsic == Intrinsic::load) {
    inspect_access(v[0], v[1]);
    if (stride_of(v[0]) == 1) dense_loads_.push_back(call);
  }
  if (intrinsic == Intrinsic::fold) {
    if (v[0].type().is_bool()) return;
    has_folds_ = true;
    is_possible_ = is_possible_ && slopes_.of(v[0]).is_flat();
  }
}

bool Vectors::pay() const {
  return is_possible_ && operations_ >= gathers_ * kOperationsForEachGather;
}

bool Vectors::may_repeat() const {
  const auto is_written = [&](const Call* call) {
    return is_load(call) && std::any_of(point_.begin(), point_.end(), [&](const Write& write) {
             return write.buffer == text_of(call);
           });
  };
  return !contains<Call>(as_expression(point_), is_written);
}

void Vectors::look_ahead(const Surroundings& around) {
  offsets_ahead_ = offsets_ahead(dense_loads_, as_expression(point_), around);
}

Point Vectors::at(const Expr& step, int lanes, const Expr& is_active) {
  Widening widening(*this, step, lanes, is_active);
  Point point;
  for (const Write& write : point_) point.push_back(widening.written(write));
  return point;
}

Expr Vectors::has_work() {
  // A check must be made even if nothing is stored.
  const auto checks_columns = [&](const Call* call) {
    return intrinsic_of(call) == Intrinsic::report_unless &&
           (!slopes_.of(call).is_flat() || is_inside_fold(call));
  };
  if (contains<Call>(as_expression(point_), checks_columns)) return const_true();
  Expr any = const_false();
  for (const Write& write : point_) {
    Expr stores = const_true();
    for (const Expr& part : conjuncts(write.mask)) {
      if (slopes_.of(part).is_flat()) stores = both(stores, once(part));
    }
    if (is_const_one(stores)) return stores;
    any = any || stores;
  }
  return any;
}

Expr Vectors::once(const Expr& flat) {
  if (is_const(flat) || flat.as<Variable>() != nullptr) return flat;
  Expr& stand_in = stand_ins_[flat];
  if (stand_in.defined()) return stand_in;
  if (is_inside_fold(flat) || intrinsic_of(flat) == Intrinsic::fold) {
    Values operands = operands_of(flat);
    for (Expr& operand : operands) operand = once(operand);
    return stand_in = with_operands(flat, operands);
  }
  names_.push_back(fresh_name("flat"));
  flat_values_.push_back(flat);
  return stand_in = variable(names_.back(), flat.type());
}

Stmt Vectors::with_flat_values(const Stmt& body) const {
  Steps steps;
  const Values values = evaluated(flat_values_, steps);
  for (size_t i = 0; i < values.size(); ++i) steps.let(names_[i], values[i]);
  steps.add(body);
  return steps.nested();
}

}  // namespace heddle::lower
