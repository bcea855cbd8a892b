#include <algorithm>

#include "dsl/ir/folds.h"
#include "dsl/lower/cpu/cpu.h"
#include "dsl/lower/cpu/work.h"
#include "dsl/ops/composites/operators.h"
#include "dsl/stages/in_place.h"
#include "dsl/stages/limit_inlining.h"
#include "dsl/stages/row_sorts.h"
#include "dsl/stages/scans.h"

namespace heddle::lower {
namespace {

// A reduction within both limits has no loop.
constexpr int kMostTermsWrittenOut = 9, kMostCombiningOperations = 128;
// Fewer terms side by side would leave most lanes of a vector idle.
constexpr int kLeastTermsAlongVector = 16;

// An input that is the same along so many axes of a stage is taken to be small.
constexpr int kLeastAxesOfReuse = 2;

bool has_loops(const Stage& stage) {
  const Node& node = *stage.definition;
  return stage.level == Level::root && !stage.nest.empty() && node.body.defined() &&
         !node.is<RowSort>();
}

// Has the sums of scalar values that pay, for all sizes or else for some, do without their sorts.
// Returns the condition for that, if there are any.
Expr sum_in_bins(StageGraph& graph, bool only_sure_ones) {
  Expr condition;
  for (const Stage& stage : std::vector(graph.stages)) {
    const auto* sum = dynamic_cast<const ops::Accumulate*>(output_of(stage.tensor).made_by.get());
    if (sum == nullptr || !sum->unsorted || stage.definition.get() != &stage.tensor.node())
      continue;
    const Expr& pays = sum->unsorted->pays;
    if (only_sure_ones && known_value(pays) != 1) continue;
    graph.redefine(stage.tensor, sum->unsorted->result.node());
    condition = condition.defined() ? condition && pays : pays;
  }
  if (condition.defined()) graph.drop_unneeded();
  return condition;
}

// Whether its readers take it at their own coordinates, as opposed to computed ones.
bool is_read_plainly(const StageGraph& graph, const Stage& stage, bool only_once) {
  const std::vector<const Stage*> readers = graph.readers_of(stage.tensor);
  const auto is_axis = [](const Expr& coordinate) {
    const auto* var = coordinate.as<Variable>();
    return var != nullptr && !var->param.defined();
  };
  for (const Stage* reader : readers) {
    if (!reader->definition->body.defined()) return false;
    for (const Read& read : reads_through_inlined(graph, *reader)) {
      const bool is_repeated = readers.size() > 1 || read.index.size() < reader->nest.size();
      if (stage.computes(read.tensor) &&
          (!std::all_of(read.index.begin(), read.index.end(), is_axis) ||
           (only_once && is_repeated)))
        return false;
    }
  }
  return true;
}

void write_out_short_reductions(StageGraph& graph) {
  for (const Stage& given : std::vector(graph.stages)) {
    const std::optional<int> terms = few_terms(*given.definition);
    if (!terms || *terms > kMostTermsWrittenOut ||
        *terms * operations_in(bundle_of(given.definition->reducer()->combining())) >
            kMostCombiningOperations)
      continue;
    Stage& stage = *graph.find(given.tensor);
    if (!graph.has_output(stage) && is_read_plainly(graph, stage, true)) {
      stage.level = Level::inlined;
      continue;
    }
    const std::shared_ptr<const Node> copy = stage.copy_of_work();
    graph.redefine(given.tensor, *copy);
    graph.find(copy->reads[0])->level = Level::inlined;
  }
}

// A loop inside a gather, or inside another loop, would run again for each use of its result.
void store_gathered_folds(StageGraph& graph) {
  for (auto stage = graph.stages.rbegin(); stage != graph.stages.rend(); ++stage) {
    const std::vector<Fold> folds = folds_in(stage->definition->body);
    const auto loops = [](const Fold& fold) { return !fold.count.type().is_bool(); };
    if (stage->level != Level::inlined || std::none_of(folds.begin(), folds.end(), loops)) continue;
    stage->level = Level::root;  // only then has it readers
    if (is_read_plainly(graph, *stage, false)) stage->level = Level::inlined;
  }
}

// The loops over elements go outside those that share a state. The one along which most of the
// memory lies then goes innermost, where it is taken in vectors.
void order_loops(const StageGraph& graph, Stage& stage) {
  std::vector<int>& nest = stage.nest;
  const auto extent_of = [&](int axis) { return constant_value(stage.loops[axis].extent); };
  const auto is_element = [&](int axis) { return !stage.loops[axis].reduces; };
  const auto is_single = [&](int axis) { return is_element(axis) && extent_of(axis) == 1; };
  std::stable_partition(nest.begin(), nest.end(), is_single);
  const auto make_innermost = [&](int axis) {
    nest.erase(std::find(nest.begin(), nest.end(), axis));
    nest.push_back(axis);
  };

  int innermost = nest.back();
  if (const std::vector<ScanUse> scans = scans_in(graph, stage); !scans.empty()) {
    const std::vector<int> scanned =
        scanned_axes_in(stage, *scans[0].scan->definition, scans[0].index).value();
    for (const int axis : scanned) make_innermost(axis);
    if (std::count(scanned.begin(), scanned.end(), innermost) > 0) return;
  } else if (stage.definition->is<Reduction>()) {
    const std::vector<int> reads = dense_reads_along(graph, stage);
    const auto last_element = std::find_if(nest.rbegin(), nest.rend(), is_element);
    const auto merit = [&](int axis) {
      const bool is_short = extent_of(axis).value_or(INT32_MAX) < kLeastTermsAlongVector;
      const bool is_stored_along = last_element != nest.rend() && axis == *last_element;
      return std::tuple(extent_of(axis) != 1, is_element(axis) || !is_short, reads[axis],
                        is_stored_along);
    };
    for (const int axis : nest) innermost = merit(axis) >= merit(innermost) ? axis : innermost;
  }
  make_innermost(innermost);
  if (nest.size() > 1 && is_element(nest[0])) stage.loops[nest[0]].binding = Binding::parallel;
  stage.loops[innermost].binding = Binding::vectorized;
}

// The axis of a small input along which a stage's innermost loop reads it, against its layout.
std::optional<int> strided_axis(const Stage& stage, const Read& read) {
  const Node& node = *stage.definition;
  const auto is_left_out = [&](const Halide::Var& axis) {
    return !depends_on(bundle_of(read.index), axis);
  };
  if (!read.tensor.node().is<Input>() ||
      std::count_if(node.axes.begin(), node.axes.end(), is_left_out) < kLeastAxesOfReuse)
    return std::nullopt;
  const Halide::Var& innermost = node.axes[stage.nest.back()];
  for (int axis = 0; axis < read.tensor.rank(); ++axis) {
    if (same_expr(read.index[axis], innermost) &&
        !depends_on(read.index[read.tensor.layout().back()], innermost))
      return axis;
  }
  return std::nullopt;
}

// Such weights as a filter for each channel are copied once, so that vectors need not gather them.
void turn_weights(StageGraph& graph, const std::vector<Argument>& arguments) {
  std::set<std::string> done;
  for (const Argument& argument : arguments) {
    if (argument.input && argument.output) done.insert(id_of(*argument.input));
  }
  for (const Stage& stage : std::vector(graph.stages)) {
    if (!has_loops(stage)) continue;
    for (const Read& read : reads_through_inlined(graph, stage)) {
      const std::optional<int> axis = strided_axis(stage, read);
      const Tensor& weights = read.tensor;
      if (!axis || graph.readers_of(weights).size() > 1 || !done.insert(id_of(weights)).second)
        continue;
      Layout layout = weights.layout();
      layout.erase(std::find(layout.begin(), layout.end(), *axis));
      layout.push_back(*axis);
      const Tensor copy = compute(
          weights.name() + "_turned", weights.shape(), [&](const Index& i) { return weights(i); },
          layout);
      for (Stage& reader : graph.stages) {
        if (reader.reads(weights))
          reader.definition = with_reads_of(*reader.definition, weights, copy);
      }
      graph.insert(copy, 0).level = Level::root;
    }
  }
}

StageGraph scheduled(StageGraph graph, const StageGraph& given,
                     const std::vector<Argument>& arguments) {
  for (const Stage& stage : std::vector(graph.stages)) {
    if (stage.definition->is<RowSort>()) sort_stored_rows(graph, stage.tensor);
  }
  limit_inlining(graph, kInliningThatPays);
  store_gathered_folds(graph);
  write_out_short_reductions(graph);
  limit_inlining(graph, kInliningThatBuilds);
  inline_fusible_scans(graph);
  protect_old_values(graph, given, arguments);
  for (Stage& stage : graph.stages) {
    if (has_loops(stage)) order_loops(graph, stage);
  }
  turn_weights(graph, arguments);
  return graph;
}

}  // namespace

std::vector<Specialization> schedule_for_cpu(const StageGraph& given,
                                             const std::vector<Argument>& arguments) {
  StageGraph graph(given.outputs);
  sum_in_bins(graph, true);
  std::vector<Specialization> graphs;
  StageGraph unsorted = graph;
  if (const Expr pays = sum_in_bins(unsorted, false); pays.defined())
    graphs.push_back({pays, scheduled(unsorted, given, arguments), true});
  graphs.push_back({const_true(), scheduled(graph, given, arguments)});
  return graphs;
}

}  // namespace heddle::lower
