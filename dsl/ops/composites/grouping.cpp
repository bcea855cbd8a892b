// Entries are sorted as 64-bit words, a key over a value. Where it can, the sort also finds where
// the groups start. Otherwise, where there are few keys, a binary search finds the start of each,
// and where there are many, the places at which the key changes are compacted. If the sizes are
// known only at run time, the ways that are not taken get no elements.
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

// Up to so many, each block can afford to look at every key.
constexpr int kFewEntries = 3 << 14;
// The sort in buckets takes keys of two digits. Passes over fewer keys are as cheap, and with more
// entries even buckets of even keys may not fit a block.
constexpr int kLeastKeysInBuckets = 4097, kMostKeysInBuckets = 1 << 20;
constexpr int kMostEntriesInBuckets = 1 << 22;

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

Expr size_if(const Expr& condition, const Expr& size) {
  const std::optional<int64_t> holds = known_value(condition);
  return folded(!holds ? Halide::select(condition, size, 0) : *holds != 0 ? size : 0);
}

Tensor streamed_entries(const std::string& name, const Expr& entries, const Expr& key_count,
                        const std::function<KeyedWords(const Expr&)>& keyed,
                        const std::vector<Requirement>& requirements,
                        const std::vector<Tensor>& also_read) {
  const auto node =
      start_node(make_output(name + "_entries", {entries}, {}, requirements), {entries});
  node->payload = Map{true, {}, true};
  const auto values = [&](const Expr& e) {
    const auto [condition, key, words] = keyed(e);
    check_condition(name, condition);
    if (!key.defined() || (key.type() != i32 && key.type() != i64) ||
        (!words.empty() && words[0].type() != i32)) {
      refuse(name, ": an entry needs a key that is an i32 or an i64, and no value or an i32");
    }
    Values all{key_or_dropped(condition, key, key_count)};
    for (const Expr& word : words) all.push_back(if_then_else(condition, word, 0));
    return all;
  };
  define_outputs(*node, define_body(*node, values));
  node->reads.insert(node->reads.end(), also_read.begin(), also_read.end());
  return tensor_of(node);
}

// Asking for the starts of many entries is what chooses the sort in buckets. Without a group for
// each key it cannot find them, and gains nothing.
Expr sort_finds_starts(const Node& sort) {
  const auto& [key_count, are_few] = *sort.as<Sort>();
  const Expr count = sort.shape()[0];
  const Values conditions{key_count >= kLeastKeysInBuckets, key_count <= kMostKeysInBuckets,
                          count <= kMostEntriesInBuckets, has_group_for_each_key(count, key_count)};
  Expr in_buckets = ir::const_true();
  for (const Expr& condition : conditions) {
    if (known_value(condition) == 0) return are_few;
    in_buckets = ir::both(in_buckets, folded(condition));
  }
  if (known_value(are_few)) return known_value(are_few) == 1 ? are_few : in_buckets;
  return are_few || in_buckets;
}

// By Sort::Result.
std::vector<Tensor> sorted(const std::string& name, const Tensor& entries, const Expr& key_count) {
  const Expr count = entries.size(0), are_few = folded(count <= kFewEntries);
  const auto node = start_node(make_output(name + "_sort", {count}, {}), {});
  node->outputs[0].type = u64;
  node->payload = Sort{key_count, are_few};
  node->reads = tensors_of(entries.node().shared_from_this());
  const auto add_output = [&](const char* suffix, const Shape& shape) {
    node->outputs.push_back(make_output(name + suffix, shape, {}));
    node->outputs.back().type = i32;
  };
  add_output("_few_starts",
             {size_if(sort_finds_starts(*node), group_capacity(count, key_count) + 1)});
  add_output("_few_groups", {});
  if (node->reads.size() > 2) add_output("_second_words", {count});
  return tensors_of(node);
}

Tensor half_of(const std::string& name, const Tensor& words, int shift) {
  return compute(name, words.shape(), [&](const Expr& p) {
    return Halide::reinterpret(i32, Halide::cast(u32, words(p) >> shift));
  });
}

// A search that tries several places at each step, since each step waits for memory.
Tensor first_positions(const std::string& name, const Tensor& keys, const Expr& count) {
  constexpr int kBits = 2;
  const Expr size = keys.size(0);
  const Expr steps = (32 + kBits - 1 - Halide::count_leading_zeros(size)) / kBits;
  return materialize(name, {count}, [&](const Expr& key) {
    const auto narrow = [&](const Values& found, const Expr& k) {
      const Expr step = 1 << Halide::cast(u32, (steps - 1 - k) * kBits);
      Expr next = found[0];
      for (int tried = 1; tried < 1 << kBits; ++tried) {
        const Expr exists = step <= (size - found[0]) / tried;
        const Expr last = Halide::unsafe_promise_clamped(found[0] + tried * step - 1, 0, size - 1);
        // As unsigned numbers, the dropped entries' keys are the greatest.
        const Expr is_before =
            Halide::reinterpret(u32, if_then_else(exists, keys(last), -1)) < Halide::cast(u32, key);
        next += Halide::select(is_before, step, 0);
      }
      return Values{next};
    };
    return fold(steps, {0}, narrow)[0];
  });
}

struct Groups {
  Tensor starts, count;
};

Groups groups_of_many(const std::string& name, const Tensor& keys, const Expr& key_count,
                      const Expr& are_many) {
  const Expr entries = keys.size(0);
  const Expr is_dense = has_group_for_each_key(entries, key_count);
  const Tensor searched =
      first_positions(name + "_starts", keys, size_if(is_dense, size_if(are_many, key_count + 1)));
  if (known_value(is_dense) == 1)
    return {searched, compute(name + "_count", {}, [&] { return key_count; })};

  // The end of the last group counts as a change too.
  const Shape boundaries{size_if(!is_dense, size_if(are_many, entries + 1))};
  const Tensor changes = compute(name + "_changes", boundaries, [&](const Expr& p) {
    return Halide::cast(i32, keys.read_or({p}, -1) != keys.read_or({p - 1}, -2));
  });
  const Tensor ranks = scan_all(name + "_ranks", changes, Reducer::sum(), ScanKind::exclusive);
  const Tensor total = scan_total(name + "_total", ranks);
  Destination destination{name + "_starts",
                          {size_if(are_many, group_capacity(entries, key_count) + 1)}};
  if (!known_value(is_dense)) destination.background = searched;
  const Tensor starts = place_one(destination, boundaries, [&](const Expr& p) {
    return Placed{changes(p) != 0, {ranks(p)}, p};
  });
  const Tensor count = compute(name + "_count", {}, [&] {
    return known_value(is_dense) ? total() - 1 : Halide::select(is_dense, key_count, total() - 1);
  });
  return {starts, count};
}

Groups groups_of(const std::string& name, const std::vector<Tensor>& sort, const Tensor& keys) {
  const Expr& key_count = sort[0].node().as<Sort>()->key_count;
  const Expr& are_few = sort[0].node().as<Sort>()->are_few;
  const Expr are_found = sort_finds_starts(sort[0].node());
  std::optional<Groups> many;
  if (known_value(are_found) != 1) many = groups_of_many(name, keys, key_count, !are_found);
  if (known_value(are_found) == 0) return *many;
  const auto start = [&](const Expr& group) {
    const auto in = [&](const Tensor& starts) {
      return starts(Halide::unsafe_promise_clamped(group, 0, starts.size(0) - 1));
    };
    return many ? if_then_else(are_found, in(sort[Sort::starts]), in(many->starts))
                : in(sort[Sort::starts]);
  };
  const auto count = [&] {
    if (known_value(has_group_for_each_key(keys.size(0), key_count)) == 1) return key_count;
    if (known_value(are_few) == 0) return many->count();
    return many ? if_then_else(are_few, sort[Sort::groups](), many->count()) : sort[Sort::groups]();
  };
  return {compute(name + "_starts", {folded(group_capacity(keys.size(0), key_count) + 1)}, start),
          compute(name + "_count", {}, count)};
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

Expr key_or_dropped(const Expr& condition, const Expr& key, const Expr& key_count) {
  const Expr taken = if_then_else(condition, key, Halide::cast(key.type(), -1));
  return Halide::select(taken >= 0 && taken < key_count, Halide::cast(i32, taken), -1);
}

CarryingGrouping group_carrying(const std::string& name, const Expr& given_entries,
                                const Expr& given_keys,
                                const std::function<KeyedWords(const Expr&)>& keyed,
                                const std::vector<Tensor>& also_read) {
  std::vector<Requirement> requirements;
  const Expr entries = checked_count(name, "entries", given_entries, requirements);
  const Expr key_count = checked_count(name, "keys", given_keys, requirements);
  const std::vector<Tensor> sort = sorted(
      name, streamed_entries(name, entries, key_count, keyed, requirements, also_read), key_count);
  const Tensor keys = half_of(name + "_keys", sort[Sort::entries], 32);
  const Groups groups = groups_of(name, sort, keys);
  std::vector<Tensor> words{half_of(name + "_order", sort[Sort::entries], 0)};
  words.insert(words.end(), sort.begin() + Sort::second_words, sort.end());
  return {{key_count, keys, words[0], groups.starts, groups.count}, words};
}

Grouping group_by(const std::string& name, const Expr& entries, const Expr& key_count,
                  const std::function<Keyed(const Expr&)>& keyed) {
  const auto with_words = [&](const Expr& entry) {
    const auto [condition, key, value] = keyed(entry);
    return KeyedWords{condition, key, value.defined() ? Values{value} : Values()};
  };
  Grouping grouping = group_carrying(name, entries, key_count, with_words).grouping;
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
