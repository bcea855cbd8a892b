#include "dsl/ops/gradients/reads/scatter.h"

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ir/folds.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/intrinsics.h"
#include "dsl/ops/composites/operators.h"
#include "dsl/ops/gradients/reads/inverse.h"

namespace heddle::autodiff {

using namespace ir;
using graph::as_read;

namespace {

// To compare expressions, and never to evaluate them: maps of integers are written out, and checks
// and promises are dropped.
Expr bare(const Expr& root, int depth = 0) {
  constexpr int kDeepest = 4;
  return rewrite(without_promises(root), [&](const Expr& e) {
    if (intrinsic_of(e) == Intrinsic::check) return e.as<Call>()->args[0];
    const std::optional<graph::Read> read = as_read(e);
    if (!read || depth == kDeepest || read->tensor.type().is_float()) return Expr();
    const graph::Node& node = read->tensor.node();
    if (!node.is<graph::Map>() || graph::output_of(read->tensor).made_by) return Expr();
    const Expr element = at_index(node, values_of(node.body)[read->tensor.output()], read->index);
    return calls(element, Intrinsic::fold) ? without_promises(element) : bare(element, depth + 1);
  });
}

Expr without_casts(Expr e) {
  while (e.as<Cast>() != nullptr && (e.type() == i32 || e.type() == i64) &&
         !e.as<Cast>()->value.type().is_float())
    e = Expr(e.as<Cast>()->value);
  return e;
}

bool implies(const Guard& guard, const Expr& condition) {
  const Values known = [&] {
    Values all;
    for (const Condition& each : guard) {
      for (const Expr& part : conjuncts(bare(each.holds))) all.push_back(part);
    }
    return all;
  }();
  const Values wanted = conjuncts(bare(condition));
  return std::all_of(wanted.begin(), wanted.end(), [&](const Expr& part) {
    return is_const_one(part) || std::any_of(known.begin(), known.end(), [&](const Expr& fact) {
             return graph_equal(fact, part);
           });
  });
}

// Null unless the tensor is that one of Grouping::tensors().
const ops::GroupBy* grouping_behind(const Tensor& tensor, size_t which) {
  const auto* op = dynamic_cast<const ops::GroupBy*>(graph::output_of(tensor).made_by.get());
  return op != nullptr && op->outputs[which] == graph::id_of(tensor) ? op : nullptr;
}

constexpr size_t kKeys = 0, kOrder = 1;

bool is_permutation(const Tensor& tensor) {
  const ops::GroupBy* op = grouping_behind(tensor, kOrder);
  return op != nullptr && !op->keyed.value.defined();
}

// The coordinates of a read along which, where the guard holds, no two of its values are alike.
Index distinct_along(const graph::Read& read, const Guard& guard) {
  const graph::Node& node = read.tensor.node();
  if (is_permutation(read.tensor)) return read.index;
  if (const auto* sort = node.as<graph::RowSort>(); sort != nullptr && read.tensor.output() == 1)
    return {read.index[sort->axis]};
  if (!node.is<graph::Scan>() || node.reducer()->tag() != graph::TracedReducer::Tag::sum) return {};
  // Each place that counts adds 1, so it has a rank of its own.
  const Expr counts =
      without_casts(bare(at_index(node, term_state(node, node.body)[0], read.index)));
  if (!counts.type().is_bool() || read.tensor.type().bits() < 32 || !implies(guard, counts))
    return {};
  return {read.index.begin() + node.scanned().first, read.index.begin() + node.scanned().end};
}

Index with_read_as(const Index& index, const graph::Read& read, const Expr& value) {
  const Expr own = graph::read_of(read.tensor, read.index);
  return operands_of(replace(bundle_of(index), [&](const Expr& e) {
    return graph_equal(e, own) ? cast(e.type(), value) : Expr();
  }));
}

// Whether `root` may be evaluated at any point of the domain, even where the guard is false.
bool is_harmless(const Expr& root, const Domain& domain) {
  std::set<const graph::Node*> seen;
  const std::function<bool(const Expr&)> has_check = [&](const Expr& e) {
    const std::vector<Tensor> reads = graph::tensors_in({e});
    return calls(e, Intrinsic::check) ||
           std::any_of(reads.begin(), reads.end(), [&](const Tensor& x) {
             return x.node().is<graph::Map>() && seen.insert(&x.node()).second &&
                    has_check(x.node().body);
           });
  };
  for (const auto& [tensor, index] : graph::reads_in(root)) {
    for (int at = 0; at < tensor.rank(); ++at) {
      const int axis = axis_of(index[at], domain);
      if (axis >= 0 ? !graph_equal(domain[axis].extent, tensor.size(at))
                    : known_value(index[at] >= 0 && index[at] < tensor.size(at)) != 1)
        return false;
    }
  }
  return !has_check(root);
}

Index bare_index(const Share& share) {
  Index index;
  for (const Expr& coordinate : share.index) index.push_back(in_plain_arithmetic(bare(coordinate)));
  return index;
}

// Without what a placement has no need of: tests of its coordinates' bounds, since it drops what
// lies outside, and checks of the whole call, which the forward pass has made. Then a store at the
// ranks of a mask is a plain compaction, and waits for no total.
Guard for_placement(const Share& share, const Shape& target) {
  const auto is_needed = [&](const Condition& condition) {
    const Expr& holds = condition.holds;
    if (intrinsic_of(holds) == Intrinsic::check && !moves_with(holds, share.domain)) return false;
    const auto* less = holds.as<LT>();
    for (size_t at = 0; less != nullptr && at < target.size(); ++at) {
      if (graph_equal(without_casts(bare(less->a)), without_casts(bare(share.index[at]))) &&
          graph_equal(without_casts(less->b), without_casts(target[at])))
        return false;
    }
    return true;
  };
  const Guard& all = share.seed.gradient.guard;
  Guard needed;
  std::copy_if(all.begin(), all.end(), std::back_inserter(needed), is_needed);
  // What is dropped must not have guarded a read.
  Values evaluated = share.index;
  evaluated.push_back(share.seed.gradient.value);
  for (const Condition& condition : needed) evaluated.push_back(condition.holds);
  return is_harmless(bundle_of(evaluated), share.domain) ? needed : all;
}

// A segment for each key, and the entry at each position.
struct Groups {
  Segments segments;
  std::function<Expr(const Expr&)> entry;
};

// If `keys` belongs to a grouping by `key`, which keeps every entry at which the guard holds.
std::optional<Groups> by_grouping(const Tensor& keys, const std::vector<Tensor>& forward,
                                  const Axis& entries, const Expr& key, const Guard& guard) {
  const ops::GroupBy* op = grouping_behind(keys, kKeys);
  if (op == nullptr) return std::nullopt;
  const auto order = std::find_if(forward.begin(), forward.end(), [&](const Tensor& tensor) {
    return grouping_behind(tensor, kOrder) == op && is_permutation(tensor);
  });
  const Values own =
      at_point({op->keyed.key, op->keyed.condition}, {{op->entry, {}}}, {entries.var});
  if (order == forward.end() ||
      !graph_equal(without_casts(bare(own[0])), without_casts(bare(key))) ||
      !implies(nested(guard, {{own[0] >= 0 && own[0] < op->key_count}}), own[1]))
    return std::nullopt;
  // Only the keys and the order are sure to be at hand, and `offsets` and `entry` need no more.
  const Grouping grouping{op->key_count, keys, *order, keys, keys};
  return Groups{{folded(cast(i32, op->key_count)), keys.size(0), grouping.offsets(), {}, {}, keys},
                [=](const Expr& position) { return grouping.entry(position); }};
}

// Each tensor that a term reads at its entry costs a sector, however short its row. Where that is
// three or more, it is cheaper to store the terms in order, and gather only those.
bool is_dear_to_gather(const Expr& term, const Domain& domain) {
  constexpr int kSectorBytes = 32;
  const Expr bytes = product(extents_of({domain.begin() + 1, domain.end()})) * term.type().bytes();
  if (known_value(bytes <= kSectorBytes) != 1) return false;
  std::set<std::string> seen;
  int gathered = 0;
  for (std::vector<Tensor> pending = graph::tensors_in({term}); !pending.empty();) {
    const Tensor x = pending.back();
    pending.pop_back();
    if (x.rank() == 0 || !graph_equal(x.size(0), domain[0].extent) ||
        !seen.insert(graph::id_of(x)).second)
      continue;
    if (!x.node().is<graph::Map>()) ++gathered;
    if (x.node().is<graph::Map>())
      pending.insert(pending.end(), x.node().reads.begin(), x.node().reads.end());
  }
  return gathered >= 3;
}

// If `key` is the segment that holds the entry, among those that `result` was reduced over.
std::optional<Groups> by_segments(const Tensor& result, const Axis& entries, const Expr& key) {
  const auto* op = dynamic_cast<const ops::ReduceSegments*>(graph::output_of(result).made_by.get());
  if (op == nullptr) return std::nullopt;
  const Expr given = without_casts(bare(key)),
             search = without_promises(op->segments.owner(entries.var));
  const std::vector<Fold> theirs = folds_in(given), ours = folds_in(search);
  if (theirs.size() != 1 || ours.size() != 1 ||
      !graph_equal(with_fold_id(search, ours[0].id, theirs[0].id), given))
    return std::nullopt;
  return Groups{op->segments, [](const Expr& position) { return position; }};
}

}  // namespace

std::vector<int> row_axes_of(const Index& index, const Domain& domain, const Shape& target,
                             const Expr& condition) {
  std::vector<int> axes;
  for (size_t at = 0; at < index.size(); ++at) {
    const int axis = axis_of(index[at], domain);
    const auto moves = [&](const Expr& e) { return moves_with(e, domain[axis]); };
    const bool is_row = axis >= 0 && graph_equal(domain[axis].extent, target[at]) &&
                        !moves(condition) && std::count_if(index.begin(), index.end(), moves) == 1;
    axes.push_back(is_row ? axis : -1);
  }
  return axes;
}

bool is_one_to_one(const Share& share, const Shape& target) {
  const Index index = bare_index(share);
  for (const graph::Read& read : graph::reads_in(bundle_of(index))) {
    const Index along = distinct_along(read, share.seed.gradient.guard);
    if (along.empty()) continue;
    // The value that is read stands in for the axes that it tells apart.
    Domain domain = share.domain;
    for (const Expr& coordinate : along) {
      if (const int axis = axis_of(coordinate, domain); axis >= 0)
        domain.erase(domain.begin() + axis);
    }
    domain.push_back({Halide::Var(), Size("values")});
    const Index renumbered = with_read_as(index, read, domain.back().var);
    const auto inverse = inverse_of(share.reader, renumbered, domain, domain_of(target));
    if (inverse && inverse->free.empty() && inverse->matches.empty() &&
        !moves_with(bundle_of(inverse->point), share.domain))
      return true;
  }
  return false;
}

Share with_coordinates_resolved(const Share& share) {
  Share resolved = share;
  const Index index = bare_index(share);
  for (size_t at = 0; at < index.size(); ++at) {
    if (is_index_arithmetic(index[at])) resolved.index[at] = index[at];
  }
  for (const graph::Read& read : graph::reads_in(bundle_of(index))) {
    const int axis = is_permutation(read.tensor) ? axis_of(read.index[0], share.domain) : -1;
    if (axis < 0) continue;
    const Tensor& order = read.tensor;
    const Axis entry{Halide::Var(), order.size(0)}, position = share.domain[axis];
    const Index renumbered = with_read_as(index, read, entry.var);
    if (!std::all_of(renumbered.begin(), renumbered.end(), is_index_arithmetic) ||
        moves_with(bundle_of(renumbered), position))
      continue;
    const Tensor positions =
        place(order.name() + "_inverse", order.shape(), order.shape(),
              [&](const Expr& p) { return Placed{const_true(), {order(p)}, p}; });
    const Expr own = positions(entry.var);
    Guarded gradient = changed(share.seed.gradient, [&](const Expr& all) {
      return at_point(with_read_as({all}, read, entry.var), {position}, {own})[0];
    });
    gradient.guard.insert(gradient.guard.begin(), {own >= 0 && own < position.extent, true});
    resolved = {share.reader, share.domain, renumbered, {gradient, share.seed.is_masked}};
    resolved.domain[axis] = entry;
    break;
  }
  return resolved;
}

std::optional<Expr> summed_by_grouping(const std::string& name, const Share& share,
                                       const Domain& target, const std::vector<Tensor>& forward) {
  const std::vector<int> rows = row_axes_of(share.index, share.domain, extents_of(target), 0);
  if (std::count(rows.begin(), rows.end(), -1) != 1 || share.domain.size() != rows.size())
    return std::nullopt;
  const size_t keyed = std::find(rows.begin(), rows.end(), -1) - rows.begin();
  Domain own, row;  // the entries' axis first
  for (size_t at = 0; at < rows.size(); ++at) {
    if (std::count(rows.begin(), rows.end(), at) == 0) own.insert(own.begin(), share.domain[at]);
    if (at == keyed) continue;
    own.push_back(share.domain[rows[at]]);
    row.push_back(target[at]);
  }
  for (const Tensor& tensor : forward) {
    const Expr &key = share.index[keyed], &keys = target[keyed].extent;
    std::optional<Groups> groups =
        by_grouping(tensor, forward, own[0], key, share.seed.gradient.guard);
    if (!groups) groups = by_segments(tensor, own[0], key);
    if (!groups || constant_in(groups->segments.positions - own[0].extent) != 0 ||
        constant_in(groups->segments.size - keys) != 0)
      continue;
    Expr value = with_reads_promised(or_zero(share.seed.gradient), share.domain);
    if (groups->segments.keys && is_dear_to_gather(value, own)) {
      const auto at = [&](const Index& i) { return at_point({value}, own, i)[0]; };
      value = materialize(name + "_terms", extents_of(own), at)(coordinates_of(own));
    }
    const auto term = [&](Index i) {
      i[0] = groups->entry(i[0]);
      return at_point({value}, own, i)[0];
    };
    const Tensor sums =
        reduce_segments(name, groups->segments, extents_of(row), Reducer::sum(), term);
    return sums(coordinates_of(joined({target[keyed]}, row)));
  }
  return std::nullopt;
}

Tensor scattered(const std::string& name, const Tensor& base, bool is_zero, const Share& share) {
  const Domain& domain = share.domain;
  const auto entry_of = [&](const Expr& condition, const Index& index, const Expr& value) {
    Values all = index;
    all.insert(all.end(), {condition, value});
    all = operands_of(with_reads_promised(bundle_of(all), domain));
    return [&domain, all](const Index& point) {
      const Values v = at_point(all, domain, point);
      return Placed{v.end()[-2], {v.begin(), v.end() - 2}, v.back()};
    };
  };
  if (is_zero && is_one_to_one(share, base.shape())) {
    const Guard guard = for_placement(share, base.shape());
    // A placement reads its value and its coordinates whatever its condition.
    const auto if_read = [&](const Expr& e) {
      Guard lazy;
      std::copy_if(guard.begin(), guard.end(), std::back_inserter(lazy),
                   std::mem_fn(&Condition::is_lazy));
      return is_harmless(e, domain) ? e : or_zero({lazy, e});
    };
    Index index = share.index;
    // A cast to 32 bits would hide that neighbours are stored side by side.
    for (Expr& coordinate : index) {
      const Expr whole = without_casts(coordinate);
      coordinate = if_read(whole.type() == i64 ? whole : coordinate);
    }
    const Expr value = if_read(converted_to(base.type(), share.seed.gradient.value));
    return place_into(name, base, extents_of(domain), entry_of(holds(guard), index, value));
  }

  // A condition that changes along a row goes into the value if it can, so that rows stay whole.
  Domain row;
  for (const int axis : row_axes_of(share.index, domain, base.shape(), 0)) {
    if (axis >= 0) row.push_back(domain[axis]);
  }
  Guard of_entry, of_value;
  for (const Condition& condition : share.seed.gradient.guard)
    (!condition.is_lazy && moves_with(condition.holds, row) ? of_value : of_entry)
        .push_back(condition);
  const Expr value = or_zero({of_value, share.seed.gradient.value});
  return accumulate(name, base,
                    {extents_of(domain), entry_of(holds(of_entry), share.index, value)});
}

}  // namespace heddle::autodiff
