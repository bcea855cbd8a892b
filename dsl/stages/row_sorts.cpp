#include "dsl/stages/row_sorts.h"

#include <heddle/segments.h>

#include "dsl/ir/host_values.h"
#include "dsl/ir/intrinsics.h"
#include "dsl/stages/nest_text.h"

namespace heddle::stages {

using namespace ir;

namespace {

template <typename T>
std::vector<T> with_last(std::vector<T> all, int axis) {
  std::rotate(all.begin() + axis, all.begin() + axis + 1, all.end());
  return all;
}

Index from_last(Index index, int axis) {
  std::rotate(index.begin() + axis, index.end() - 1, index.end());
  return index;
}

std::vector<Tensor> row_sort(Output first, const Shape& domain, const IndexFunction<Values>& words,
                             const RowSort& payload) {
  const auto node = start_node(std::move(first), domain);
  define_body(*node, words);
  node->payload = payload;
  define_outputs(*node, checked_types(payload.results, node->name()));
  return tensors_of(node);
}

}  // namespace

SortLoops sort_loops(const StageGraph& graph, const Stage& stage) {
  const auto refuse_nest = [&](const std::string& problem) {
    refuse_schedule(graph, stage, cat("a block sorts a whole row at once, but ", problem),
                    "split the sorted axis into powers of two of threads along thread_x and of "
                    "vector lanes, or leave the stage's loops alone");
  };
  SortLoops loops;
  int rest = stage.definition->as<RowSort>()->axis;
  const auto take = [&](int loop) {
    const LoopData& data = stage.loops[loop];
    const int64_t extent = constant_value(data.extent).value_or(0);
    const bool is_vector = data.binding == Binding::vectorized && !loops.vector;
    const bool are_threads = data.binding == Binding::thread_x || data.binding == Binding::lane;
    if (loops.threads || (!is_vector && !are_threads) || !is_power_of_two(extent))
      refuse_nest(cat("loop ", data.name, " is neither of those"));
    (is_vector ? loops.vector : loops.threads) = loop;
    loops.capacity *= extent;
  };
  for (const Relation& r : stage.relations) {
    if (!r.is_split && (r.outer == rest || r.inner == rest)) refuse_nest("its axis is fused");
    if (!r.is_split || r.whole != rest) continue;
    if (r.tail == Tail::shift_inwards) refuse_nest("a tail would repeat its elements");
    take(r.inner);
    rest = r.outer;
  }
  const Binding outermost = stage.loops[rest].binding;
  if (is_thread(outermost) || outermost == Binding::vectorized) take(rest);
  return loops;
}

// 64 KB of shared memory, at most.
int longest_row_in_a_block(const Node& sort) {
  return 8192 / static_cast<int>(values_of(sort.body).size());
}

void sort_tiles_first(StageGraph& graph, const Tensor& sorted, int tile) {
  const std::shared_ptr<const Node> node = graph.find(sorted)->definition;
  const RowSort& sort = *node->as<RowSort>();
  const int axis = sort.axis;
  const Expr length = node->domain[axis], kept = node->shape()[axis];

  Shape tiles = node->domain;
  tiles[axis] = ceil_div(length, tile);
  Shape firsts = tiles;
  tiles.emplace_back(tile);
  firsts.push_back(kept);
  RowSort of_tiles{node->rank(), sort.key_shift, sort.key_bits, {}};
  for (const Type type : body_types(*node))
    of_tiles.results.push_back(RowSort::word(of_tiles.results.size(), type));
  const auto in_tile = [&](Index i) {
    const Expr start = i[axis] * tile, within = i.back();
    i.pop_back();
    i[axis] = start + within;
    Values words = values_of(at_index(*node, node->body, i));
    for (Expr& word : words) word = if_then_else(within < length - start, word, word.type().max());
    return words;
  };
  const std::vector<Tensor> candidates =
      row_sort(make_output(node->name() + "_tiles", firsts, {}), tiles, in_tile, of_tiles);

  Shape domain = node->domain;
  domain[axis] = product({tiles[axis], kept});
  const auto among_them = [&](Index i) {
    i.push_back(i[axis] % kept);
    i[axis] = i[axis] / kept;
    return elements_at(candidates, i);
  };
  const Output output = make_output(node->name(), node->shape(), node->layout());
  graph.redefine(sorted, row_sort(output, domain, among_them, sort)[0].node());
}

// The least significant digit goes first, and the row last.
void sort_by_radix(StageGraph& graph, const Tensor& sorted) {
  constexpr int kMostDigitBits = 30;
  const std::shared_ptr<const Node> node = graph.find(sorted)->definition;
  const RowSort& sort = *node->as<RowSort>();
  const Shape shape = with_last(node->domain, sort.axis);
  const Expr count = folded(cast(i32, product(shape)));
  const auto word_at = [&](const Expr& e) {
    return values_of(at_index(*node, node->body, from_last(unravel(e, shape), sort.axis)));
  };
  const std::vector<Tensor> words =
      compute_all(make_output(node->name() + "_words", {count}, {}), {count}, word_at, Map{true});

  std::optional<Grouping> order;
  const auto entry_at = [&](const Expr& p) { return order ? order->entry(p) : p; };
  const auto sort_by = [&](const Expr& keys, const std::function<Expr(const Expr&)>& key) {
    order = group_by(node->name() + "_by", count, keys, [&](const Expr& p) {
      return Keyed{const_true(), key(entry_at(p)), entry_at(p)};
    });
  };
  for (int done = 0; done < sort.key_bits; done += kMostDigitBits) {
    const int keys = 1 << std::min(sort.key_bits - done, kMostDigitBits);
    sort_by(keys, [&](const Expr& e) {
      return cast(i32, words[0](e) >> (sort.key_shift + done)) & (keys - 1);
    });
  }
  const Expr rows = product({shape.begin(), shape.end() - 1});
  if (constant_value(rows) != 1)
    sort_by(min(rows, wide(count)), [&](const Expr& e) { return e / shape.back(); });

  const auto element = [&](const Index& i) {
    const Expr place = cast(i32, row_major_position(with_last(i, sort.axis), shape));
    return sort.results_of(elements_at(words, {entry_at(place)}));
  };
  const Output output = make_output(node->name(), node->shape(), node->layout());
  graph.redefine(sorted, compute_all(output, node->shape(), element)[0].node());
}

void sort_stored_rows(StageGraph& graph, const Tensor& sorted) {
  const std::shared_ptr<const Node> node = graph.find(sorted)->definition;
  const RowSort& sort = *node->as<RowSort>();
  const Shape rows = with_last(node->domain, sort.axis);
  const auto word_at = [&](const Index& i) {
    return values_of(at_index(*node, node->body, from_last(i, sort.axis)));
  };
  const std::vector<Tensor> words =
      compute_all(make_output(node->name() + "_words", rows, {}), rows, word_at, Map{true});

  RowSort plain{node->rank() - 1, sort.key_shift, sort.key_bits, {}};
  for (const Tensor& word : words)
    plain.results.push_back(RowSort::word(plain.results.size(), word.type()));
  const Output firsts =
      make_output(node->name() + "_sorted", with_last(node->shape(), sort.axis), {});
  const std::vector<Tensor> in_order =
      row_sort(firsts, rows, [&](const Index& i) { return elements_at(words, i); }, plain);

  const auto element = [&](const Index& i) {
    return sort.results_of(elements_at(in_order, with_last(i, sort.axis)));
  };
  const Output output = make_output(node->name(), node->shape(), node->layout());
  graph.redefine(sorted, compute_all(output, node->shape(), element)[0].node());
}

}  // namespace heddle::stages
