// Entries are sorted as 64-bit words, a key over a value. Where there are few keys, a binary search
// finds the start of each. Where there are many, the places at which the key changes are compacted.
// If the sizes are known only at run time, the way that is not taken gets no elements to work on.
#include "dsl/ops/composites/grouping.h"

#include <heddle/fold.h>

#include "dsl/graph/placement.h"
#include "dsl/graph/reads.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/ir.h"
#include "dsl/ops/composites/operators.h"

namespace heddle {

using namespace graph;

namespace {

using ir::folded;

// A product of sizes, as its constant part and the names of the others.
using Monomial = std::pair<double, std::multiset<std::string>>;

bool multiply(Monomial& product, const Expr& factor) {
  if (const auto value = known_value(factor)) {
    product.first *= static_cast<double>(*value);
  } else if (const auto* size = factor.as<ir::Variable>()) {
    product.second.insert(size->name);
  } else {
    const std::vector<Expr> parts = ir::operands_of(factor);
    const auto multiplies = [&](const Expr& part) { return multiply(product, part); };
    return (factor.as<ir::Mul>() != nullptr || factor.as<ir::Cast>() != nullptr) &&
           std::all_of(parts.begin(), parts.end(), multiplies);
  }
  return true;
}

Expr group_capacity(const Expr& entries, const Expr& key_count) {
  return known_value(has_group_for_each_key(entries, key_count)) == 1
             ? key_count
             : folded(Halide::min(entries, key_count));
}

Expr checked_count(const std::string& name, const char* what, const Expr& count,
                   std::vector<Requirement>& requirements) {
  if (!count.defined() || !count.type().is_int() || !ir::depends_on_parameters_only(count))
    refuse(name, ": the number of ", what, " must be an integer made of constants and Sizes");
  requirements.push_back({ir::wide(count) >= 0 && ir::wide(count) < INT32_MAX,
                          cat(name, " would have {} ", what, "; the most is ", INT32_MAX - 1),
                          {count}});
  check_now(requirements.back());
  return folded(Halide::cast(i32, count));
}

Expr band_count(const Expr& key_count, int band_bits) {
  return band_bits == 0 ? key_count
                        : folded(Halide::cast(i32, ir::ceil_div(key_count, 1 << band_bits)));
}

Tensor sorted_entries(const std::string& name, const Expr& entries, const Expr& key_count,
                      int band_bits, const std::function<Keyed(const Expr&)>& keyed,
                      const std::vector<Requirement>& requirements) {
  const auto unsorted =
      start_node(make_output(name + "_entries", {entries}, {}, requirements), {entries});
  unsorted->payload = Map{true};
  unsorted->outputs[0].type = u64;
  define_body(*unsorted, [&](const Expr& e) {
    const auto [condition, key, given] = keyed(e);
    const Expr value = given.defined() ? given : e;
    if (!condition.defined() || !condition.type().is_bool() || !key.defined() ||
        (key.type() != i32 && key.type() != i64) || value.type() != i32) {
      refuse(name, ": an entry needs a bool, a key of 32 or 64 bits, and no value or an int32");
    }
    const Expr taken = if_then_else(condition, key, Halide::cast(key.type(), -1));
    const Expr high = Halide::select(taken >= 0 && taken < key_count, Halide::cast(i32, taken), -1);
    const Expr low = given.defined() ? if_then_else(condition, value, 0) : value;
    const auto word = [](const Expr& half) {
      return Halide::cast(u64, Halide::reinterpret(u32, half));
    };
    return Values{word(high) << 32 | word(low)};
  });
  const auto node = start_node(make_output(name + "_sort", {entries}, {}), {});
  node->outputs[0].type = u64;
  node->payload = Sort{band_count(key_count, band_bits), band_bits};
  node->reads = {tensor_of(unsorted)};
  return tensor_of(node);
}

Tensor half_of(const std::string& name, const Tensor& words, int shift) {
  return compute(name, words.shape(), [&](const Expr& p) {
    return Halide::reinterpret(i32, Halide::cast(u32, words(p) >> shift));
  });
}

Tensor first_positions(const std::string& name, const Tensor& keys, const Expr& count) {
  return materialize(name, {count}, [&](const Expr& key) {
    // As unsigned numbers, the dropped entries' keys are the greatest.
    return partition_point(keys.size(0), [&](const Expr& p) {
      return Halide::reinterpret(u32, keys(p)) < Halide::cast(u32, key);
    });
  });
}

Grouping with_starts(const std::string& name, const Tensor& keys, const Tensor& order,
                     const Expr& key_count) {
  const Expr entries = keys.size(0);
  const Expr is_dense = has_group_for_each_key(entries, key_count);
  const auto size_if = [](const Expr& condition, const Expr& size) {
    const std::optional<int64_t> holds = known_value(condition);
    return folded(!holds ? Halide::select(condition, size, 0) : *holds != 0 ? size : 0);
  };

  const Tensor searched = first_positions(name + "_starts", keys, size_if(is_dense, key_count + 1));
  if (known_value(is_dense) == 1)
    return {key_count, keys, order, searched,
            compute(name + "_count", {}, [&] { return key_count; })};

  // The end of the last group counts as a change too.
  const Shape boundaries{size_if(!is_dense, entries + 1)};
  const Tensor changes = compute(name + "_changes", boundaries, [&](const Expr& p) {
    return Halide::cast(i32, keys.read_or({p}, -1) != keys.read_or({p - 1}, -2));
  });
  const Tensor ranks = scan_all(name + "_ranks", changes, Reducer::sum(), ScanKind::exclusive);
  const Tensor total = scan_total(name + "_total", ranks);
  Destination destination{name + "_starts", {folded(group_capacity(entries, key_count) + 1)}};
  if (!known_value(is_dense)) destination.background = searched;
  const Tensor starts = place_one(destination, boundaries, [&](const Expr& p) {
    return Placed{changes(p) != 0, {ranks(p)}, p};
  });
  const Tensor count = compute(name + "_count", {}, [&] {
    return known_value(is_dense) ? total() - 1 : Halide::select(is_dense, key_count, total() - 1);
  });
  return {key_count, keys, order, starts, count};
}

}  // namespace

// Where both counts grow with the same sizes, as with a batch, that is known for every call.
Expr has_group_for_each_key(const Expr& entries, const Expr& key_count) {
  Monomial many{1, {}}, few{1, {}};
  const bool is_sure = multiply(many, entries) && multiply(few, key_count) &&
                       many.second == few.second && few.first > 0 && few.first <= many.first;
  return is_sure ? ir::const_true() : key_count <= entries;
}

Segments Grouping::segments() const {
  const Expr entries = keys.size(0);
  Segments all{group_capacity(entries, key_count), entries, starts, {}, count, keys};
  if (known_value(has_group_for_each_key(entries, key_count)) == 1) all.count.reset();
  return all;
}

Tensor Grouping::offsets() const {
  return detail::unnamed(first_positions("offsets", keys, folded(key_count + 1)));
}

Expr Grouping::key(const Expr& group) const {
  const Expr found = Halide::clamp(keys.read_or({segments().begin(group)}, 0), 0, key_count - 1);
  const Expr is_own = has_group_for_each_key(keys.size(0), key_count);
  const Expr own = known_value(is_own) ? (known_value(is_own) == 1 ? group : found)
                                       : if_then_else(is_own, group, found);
  return Halide::unsafe_promise_clamped(own, 0, key_count - 1);
}

Expr Grouping::entry(const Expr& position) const {
  const Expr last = order.size(0) - 1;
  return Halide::unsafe_promise_clamped(Halide::clamp(order(position), 0, last), 0, last);
}

Bands group_in_bands(const std::string& name, const Expr& given_entries, const Expr& given_keys,
                     int band_bits, const std::function<Keyed(const Expr&)>& keyed) {
  std::vector<Requirement> requirements;
  const Expr entries = checked_count(name, "entries", given_entries, requirements);
  const Expr key_count = checked_count(name, "keys", given_keys, requirements);
  const Tensor sorted = sorted_entries(name, entries, key_count, band_bits, keyed, requirements);
  const Tensor keys = half_of(name + "_keys", sorted, 32);
  const Tensor bands =
      band_bits == 0 ? keys : compute(name + "_bands", {entries}, [&](const Expr& p) {
        return keys(p) >> band_bits;
      });
  return {with_starts(name, bands, half_of(name + "_order", sorted, 0),
                      band_count(key_count, band_bits)),
          keys};
}

Grouping group_by(const std::string& name, const Expr& entries, const Expr& key_count,
                  const std::function<Keyed(const Expr&)>& keyed) {
  Grouping grouping = group_in_bands(name, entries, key_count, 0, keyed).grouping;
  const auto op = std::make_shared<ops::GroupBy>();
  op->entries = entries;
  op->key_count = key_count;
  op->keyed = keyed(op->entry);
  op->inputs = tensors_in({op->keyed.condition, op->keyed.key, op->keyed.value});
  record(op, grouping.tensors());
  return grouping;
}

Grouping group_by(const std::string& name, const Tensor& index, const Expr& key_count) {
  return group_by(name, element_count(index.shape()), key_count, [&](const Expr& e) {
    const Expr key = index(unravel(e, index.shape()));
    return Keyed{check_index(cat(name, ": ", index.name()), key, e, key_count), key};
  });
}

Grouping grouping_placeholder(const std::string& name, const Expr& entries, const Expr& key_count) {
  return {key_count, placeholder(name + "_keys", {entries}, i32),
          placeholder(name + "_order", {entries}, i32),
          placeholder(name + "_starts", {group_capacity(entries, key_count) + 1}, i32),
          placeholder(name + "_count", {}, i32)};
}

}  // namespace heddle
