// An in-place argument holds its old values only until its new ones are stored. So other kernels
// that read them run first, and the kernel that stores them may read only what the same thread
// overwrites, or, in a stage that all of a row's threads wait for, what the same row does. Where
// that cannot be had, they read a copy.
#include "dsl/stages/in_place.h"

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/promises.h"
#include "dsl/stages/guests.h"
#include "dsl/stages/nest_text.h"
#include "dsl/stages/precedence.h"
#include "dsl/stages/staged_rows.h"

namespace heddle::stages {

using namespace ir;

namespace {

// Both are in the axes of `node`. An axis of size 1 is read at 0 where it may be broadcast.
bool starts_alike(const Index& a, const Index& b, size_t count, const Node& node) {
  Substitution zeros;
  for (size_t axis = 0; axis < node.axes.size(); ++axis) {
    if (constant_value(node.domain[axis]) == 1) zeros[node.axes[axis].name()] = 0;
  }
  const auto is_same = [&](const Expr& first, const Expr& second) {
    return same_expr(with_values(without_promises(first), zeros),
                     with_values(without_promises(second), zeros));
  };
  const auto end = a.begin() + static_cast<ptrdiff_t>(std::min(count, a.size()));
  return a.size() >= count && b.size() >= count && std::equal(a.begin(), end, b.begin(), is_same);
}

class Overwrite {
 public:
  Overwrite(const StageGraph& graph, const Argument& argument)
      : graph_(graph),
        name_(argument.name),
        input_(*argument.input),
        writer_(graph.root_of(*graph.find(*argument.output))) {
    const Node& node = *writer_.definition;
    if (const Stage& own = *graph.find(*argument.output); own.hosted) {
      written_ = place_in(writer_, own).index;
      return;
    }
    written_ = node.coordinates();
    written_.resize(node.rank());
    if (!node.is<Placement>()) return;
    if (start_of(*argument.output).base != argument.input) {
      refuse(argument.output->name(), " places its elements in another tensor, so it cannot ",
             "overwrite ", name_, " in place");
    }
    written_ = unpack_entries(node.body)[argument.output->output()].index;
  }

  const Stage& writer() const { return writer_; }

  void check_tails() const {
    const auto repeats = [](const Relation& split) { return split.tail == Tail::shift_inwards; };
    if (std::any_of(writer_.relations.begin(), writer_.relations.end(), repeats)) {
      refuse_schedule(graph_, writer_,
                      "a tail that shifts inwards would update elements twice, a race",
                      "use Tail::guard");
    }
  }

  // The root stages of the other kernels that read the old values.
  std::vector<const Stage*> other_readers() const {
    std::vector<const Stage*> roots;
    for (const Stage* reader : graph_.readers_of(input_)) {
      if (reader->definition->is_streamed()) reader = graph_.readers_of(reader->tensor).at(0);
      if (&graph_.root_of(*reader) != &writer_) roots.push_back(&graph_.root_of(*reader));
    }
    return roots;
  }

  // A stage of the writer's kernel that may read an element too late, or null.
  const Stage* racing_stage() const {
    for (const Stage* reader : graph_.readers_of(input_)) {
      if (&graph_.root_of(*reader) != &writer_) continue;
      if (reader->is_hand_written()) return reader;
      for (const Read& read : reads_of(*reader)) {
        if (read.tensor == input_ &&
            !(is_in_writers_loops(*reader)
                  ? is_own_element(read.index)
                  : is_own_row(*reader, read.index) ||
                        is_staged_row(graph_, writer_, *reader, read.index)))
          return reader;
      }
    }
    return nullptr;
  }

  [[noreturn]] void refuse_race() const {
    const Stage& reader = *racing_stage();
    if (reader.is_hand_written()) {
      refuse("the hand-written pipeline ", reader.name, " cannot read ", name_,
             ", which is overwritten in place");
    }
    refuse_schedule(graph_, reader,
                    cat("it races with ", writer_.name, ", which overwrites the elements of ",
                        name_, " that it reads"),
                    "read them in an earlier kernel with compute_root, or do not run in place");
  }

 private:
  bool is_in_writers_loops(const Stage& stage) const { return &stage == &writer_ || stage.hosted; }

  // A guest's are in the axes of the writer.
  std::vector<Read> reads_of(const Stage& reader) const {
    std::vector<Read> reads = reads_through_inlined(graph_, reader);
    for (size_t i = 0; reader.hosted && i < reads.size(); ++i) {
      for (Expr& coordinate : reads[i].index)
        coordinate = at_index(*reader.definition, coordinate, place_in(writer_, reader).index);
    }
    return reads;
  }

  bool is_own_element(const Index& index) const {
    const Node& node = *writer_.definition;
    // A reduction may store in its loops over terms, and then read for its elements.
    if (node.is<Reduction>() && !graph_.guests_of(writer_).empty()) return false;
    for (int axis = 0; axis < node.element_axes(); ++axis) {
      const auto moves = [&](const Expr& coordinate) {
        return depends_on(coordinate, node.axes[axis]);
      };
      if (constant_value(node.domain[axis]) != 1 && std::none_of(index.begin(), index.end(), moves))
        return false;
    }
    return !node.adds_atomically() && starts_alike(index, written_, written_.size(), node);
  }

  bool is_own_row(const Stage& reader, const Index& index) const {
    const Node& node = *writer_.definition;
    const int axes = reader.tensor.rank();
    if (reader.parent != writer_.tensor || reader.level != Level::attached ||
        axes > node.element_axes() || node.adds_atomically()) {
      return false;
    }
    Index own = node.coordinates();
    own.resize(axes);
    Index as_writer;
    for (const Expr& coordinate : index)
      as_writer.push_back(at_index(*reader.definition, coordinate, own));
    if (!starts_alike(as_writer, written_, axes, node) || !is_used_by_own_row(reader, axes))
      return false;

    const int depth = writer_.depth_of(reader.parent_loop);
    for (int axis = 0; axis < static_cast<int>(node.domain.size()); ++axis) {
      for (const int loop : writer_.leaves_of(axis)) {
        if ((writer_.depth_of(loop) > depth) != (axis >= axes)) return false;
      }
    }
    const auto is_awaited = [&](int loop) {
      const Binding binding = writer_.loops[loop].binding;
      const auto meets = [&](int own_loop) {
        return reader.loops[own_loop].reduces && reader.loops[own_loop].binding == binding;
      };
      return !is_shared_out(binding) || (is_thread(binding) && reader.is_broadcast) ||
             std::any_of(reader.nest.begin(), reader.nest.end(), meets);
    };
    return std::all_of(writer_.nest.begin() + depth + 1, writer_.nest.end(), is_awaited);
  }

  bool is_used_by_own_row(const Stage& stage, int axes) const {
    for (const Stage* reader : graph_.readers_of(stage.tensor)) {
      const Node& node = *(reader->hosted ? writer_ : *reader).definition;
      for (const Read& read : reads_of(*reader)) {
        if (stage.computes(read.tensor) &&
            !starts_alike(read.index, node.coordinates(), axes, node))
          return false;
      }
      if (!is_in_writers_loops(*reader) && !is_used_by_own_row(*reader, axes)) return false;
    }
    return true;
  }

  const StageGraph& graph_;
  std::string name_;
  Tensor input_;
  const Stage& writer_;
  Index written_;
};

Tensor read_from_copy(StageGraph& graph, const Tensor& input) {
  Tensor copy = compute(
      input.name() + "_old", input.shape(), [&](const Index& i) { return input(i); },
      input.layout());
  for (Stage& stage : graph.stages) {
    if (stage.reads(input)) stage.definition = with_reads_of(*stage.definition, input, copy);
  }
  graph.insert(copy, 0).level = Level::root;
  return copy;
}

}  // namespace

bool can_overwrite(const Argument& argument, const std::vector<Tensor>& outputs) {
  const Node& node = argument.output->node();
  if (node.is<Placement>() && start_of(*argument.output).base != argument.input) return false;
  const StageGraph unfused(outputs);
  return Overwrite(unfused, argument).racing_stage() == nullptr ||
         !axes_outside_rows(unfused, argument).empty() || node.is<RowSort>();
}

std::vector<Tensor> protect_old_values(StageGraph& graph, const StageGraph& given,
                                       const std::vector<Argument>& arguments) {
  std::vector<Tensor> to_copy;
  Precedence order(graph);
  for (const Argument& argument : arguments) {
    if (!argument.input || !argument.output || !graph.is_output(*argument.output)) continue;
    const Overwrite overwrite(graph, argument);
    overwrite.check_tails();
    bool is_safe = overwrite.racing_stage() == nullptr;
    if (!is_safe && Overwrite(given, argument).racing_stage() != nullptr &&
        !can_overwrite(argument, graph.outputs)) {
      overwrite.refuse_race();
    }
    for (const Stage* reader : overwrite.other_readers())
      is_safe = is_safe && order.put_before(*reader, overwrite.writer());
    if (!is_safe) to_copy.push_back(*argument.input);
  }
  graph.reorder(order.sorted());
  std::vector<Tensor> copies;
  for (const Tensor& input : to_copy) copies.push_back(read_from_copy(graph, input));
  return copies;
}

}  // namespace heddle::stages
