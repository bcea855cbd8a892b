#include "dsl/ops/composites/carried_values.h"

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ir/folds.h"
#include "dsl/ir/host_values.h"

namespace heddle::ops {

using namespace graph;
using namespace ir;

namespace {

constexpr int kWordBits = 32, kMostWords = 2;
// A longer value is left alone, since looking through its producers repeats what they share.
constexpr int kMostVisits = 300;

Type unsigned_of(Type type) {
  return type.is_bool() ? type : Halide::UInt(type.bits());
}

// A coordinate that is never negative leaves a bit for the check beside it.
int bits_of(const Expr& e) {
  const Call* promise = Call::as_intrinsic(e, {Call::unsafe_promise_clamped});
  const bool is_natural = promise != nullptr && constant_value(promise->args[1]) >= 0;
  return is_natural && e.type() == i32 ? kWordBits - 1 : e.type().bits();
}

}  // namespace

CarriedValues::CarriedValues(const TracedEntries& entries, std::vector<int> row_axes, Expr key)
    : axes_(entries.axes), row_axes_(std::move(row_axes)), key_(std::move(key)) {
  Expr value = substitute_in_all_lets(entries.entry.value);
  if (key_.defined()) {
    key_variable_ = variable("carried.key", key_.type());
    value =
        replace(value, [&](const Expr& e) { return same_expr(e, key_) ? key_variable_ : Expr(); });
  }
  rest_ = without_parts(value, const_true());
}

std::optional<CarriedValues> CarriedValues::of(const TracedEntries& entries,
                                               const std::vector<int>& row_axes, const Expr& key) {
  CarriedValues carried(entries, row_axes, key);
  const auto reads = [](const Part& part) { return !reads_in(part.value).empty(); };
  const bool pays =
      row_axes.empty() || std::all_of(carried.parts_.begin(), carried.parts_.end(), reads);
  if (!carried.is_possible_ || carried.parts_.empty() || !pays || !carried.pack())
    return std::nullopt;
  return carried;
}

bool CarriedValues::moves_along_row(const Expr& e) const {
  return std::any_of(row_axes_.begin(), row_axes_.end(),
                     [&](int axis) { return depends_on(e, axes_[axis]); });
}

bool CarriedValues::moves_with_entry(const Expr& e) const {
  for (int axis = 0; axis < static_cast<int>(axes_.size()); ++axis) {
    if (std::count(row_axes_.begin(), row_axes_.end(), axis) == 0 && depends_on(e, axes_[axis]))
      return true;
  }
  return false;
}

Expr CarriedValues::without_parts(const Expr& e, const Expr& condition) {
  is_possible_ = is_possible_ && ++visits_ <= kMostVisits;
  if (!is_possible_ || !moves_with_entry(e)) return e;
  const auto* widening = e.as<Cast>();
  const bool is_widened = widening != nullptr && widening->value.type().bits() < e.type().bits();
  if (!moves_along_row(e) && !is_widened && intrinsic_of(e) != Intrinsic::tuple)
    return as_part(e, condition);
  if (const auto read = as_read(e)) return through_read(*read, condition);
  std::vector<Expr> v = operands_of(e);
  if (Call::as_intrinsic(e, {Call::if_then_else}) != nullptr) {
    is_possible_ = !moves_along_row(v[0]);
    v = {without_parts(v[0], condition),
         without_parts(v[1], if_then_else(condition, v[0], const_false())),
         without_parts(v[2], if_then_else(condition, !v[0], const_false()))};
  } else {
    is_possible_ = intrinsic_of(e) != Intrinsic::fold_result;
    for (Expr& operand : v) operand = without_parts(operand, condition);
  }
  return is_possible_ ? with_operands(e, v) : e;
}

Expr CarriedValues::as_part(const Expr& e, const Expr& condition) {
  for (const Part& part : parts_) {
    if (same_expr(part.value, e) &&
        (is_const_one(part.condition) || same_expr(part.condition, condition)))
      return part.variable;
  }
  // The search of a fold is the same wherever it runs, but it keeps its tensor from being inlined.
  is_possible_ = is_possible_ && (row_axes_.empty() || folds_in(e).empty());
  parts_.push_back({variable(cat("carried.", parts_.size()), e.type()), e, condition, bits_of(e)});
  return parts_.back().variable;
}

// A Map such as a fused index_select has the entry's parts inside it.
Expr CarriedValues::through_read(const Read& read, const Expr& condition) {
  const Node& node = read.tensor.node();
  const Map* map = node.as<Map>();
  if (map != nullptr && !map->is_materialized && !map->exchange && node.outputs.size() == 1)
    return without_parts(at_index(node, node.body, read.index), condition);
  Index index = read.index;
  for (int axis = 0; axis < read.tensor.rank(); ++axis) {
    if (!moves_with_entry(index[axis])) continue;
    const Expr last = cast(index[axis].type(), read.tensor.size(axis)) - 1;
    index[axis] = Halide::unsafe_promise_clamped(without_parts(index[axis], condition), 0, last);
  }
  return read_of(read.tensor, index);
}

bool CarriedValues::pack() {
  std::stable_sort(parts_.begin(), parts_.end(),
                   [](const Part& a, const Part& b) { return a.bits > b.bits; });
  std::array<int, kMostWords> used{};
  for (Part& part : parts_) {
    const int own = std::min(part.bits, kWordBits);
    auto* const word =
        std::find_if(used.begin(), used.end(), [&](int bits) { return bits + own <= kWordBits; });
    part.word = static_cast<int>(word - used.begin());
    if (word == used.end() || (part.bits > kWordBits && part.word > 0)) return false;
    part.shift = std::exchange(*word, *word + own);
    if (part.bits > kWordBits) used[1] = kWordBits;
  }
  words_ = used[1] > 0 ? 2 : 1;
  return true;
}

Values CarriedValues::words(const Index& point, const Expr& is_valid) const {
  Substitution coordinates;
  for (size_t axis = 0; axis < axes_.size(); ++axis) coordinates[axes_[axis].name()] = point[axis];
  if (key_.defined()) coordinates["carried.key"] = with_values(key_, coordinates);
  Values words(words_, make_zero(u32));
  for (const Part& part : parts_) {
    Expr condition = part.condition;
    // A part that does not need the key need not wait for its load either.
    if (uses(bundle_of({part.value, condition}), "carried.key"))
      condition = if_then_else(is_valid, condition, const_false());
    const Type type = unsigned_of(part.value.type());
    Expr bits = Halide::reinterpret(type, part.value);
    if (!is_const_one(condition)) bits = if_then_else(condition, bits, make_zero(type));
    bits = with_values(bits, coordinates);
    if (part.bits > kWordBits) words[1] = cast(u32, bits >> Expr(uint32_t{kWordBits}));
    const Expr placed = cast(u32, bits) << Expr(static_cast<uint32_t>(part.shift));
    words[part.word] = part.shift == 0 ? cast(u32, bits) : words[part.word] | placed;
  }
  for (Expr& word : words) word = Halide::reinterpret(i32, word);
  return words;
}

Expr CarriedValues::value(const Values& words, const Expr& key, const Index& row) const {
  Substitution known;
  if (key_.defined()) known["carried.key"] = cast(key_.type(), key);
  for (size_t i = 0; i < row.size(); ++i) known[axes_[row_axes_[i]].name()] = row[i];
  for (const Part& part : parts_) {
    const Type type = unsigned_of(part.value.type());
    Expr bits = Halide::reinterpret(u32, words[part.word]);
    if (part.shift > 0) bits = bits >> Expr(static_cast<uint32_t>(part.shift));
    if (part.bits == 1 || part.bits == kWordBits - 1) bits = bits & Expr((1U << part.bits) - 1);
    bits = cast(type, bits);
    if (part.bits > kWordBits)
      bits = bits | cast(u64, Halide::reinterpret(u32, words[1])) << Expr(uint32_t{kWordBits});
    known[part.variable.as<Variable>()->name] = Halide::reinterpret(part.value.type(), bits);
  }
  return with_values(rest_, known);
}

}  // namespace heddle::ops
