// Chooses which stages share a kernel, from the definitions alone.
#include <algorithm>

#include "dsl/ir/folds.h"
#include "dsl/stages/limit_inlining.h"
#include "dsl/stages/nest_text.h"
#include "dsl/stages/scans.h"
#include "schedules/default/partition.h"
#include "schedules/default/row_update.h"
#include "schedules/default/turns.h"
#include "schedules/schedule_state.h"

namespace heddle {
namespace {

using schedules::Access;
using stages::Level;

constexpr int kMostTermsPerVector = 4;
// Of the reductions that are written out inside each other, multiplied.
constexpr int kMostNestedTerms = 64;
// Spent on combining one element's terms. They wait for each other, and each lane has its own.
constexpr int kMostCombiningOperations = 256;
constexpr int kCoarsestRatio = 16;  // of the lengths of neighbouring size classes

class Placer : schedules::StageReads {
 public:
  Placer(Schedule& schedule, const stages::StageGraph& graph)
      : StageReads(graph), s_(schedule), graph_(graph) {}

  void map_row_updates(schedules::SizeClass& widths) {
    for (const Tensor& y : tensors()) {
      const auto update = schedules::find_row_update(graph_, stage(y));
      if (!update) continue;
      schedules::map_row_update(s_, y, *update, widths);
      ScheduleAccess::state(s_).graph.find(y)->reason =
          "threads to each row, which they update at once";
      for (const auto* parts : {&update->shared, &update->inlined}) {
        for (const Tensor& part : *parts) placed_.insert(graph::id_of(part));
      }
    }
  }

  // A fold is too dear to repeat for each element that reads it.
  void store_reused_folds() {
    for (const Tensor& tensor : tensors()) {
      if (stage(tensor).level != Level::inlined || placed_.count(graph::id_of(tensor)) > 0 ||
          ir::folds_in(stage(tensor).definition->body).empty()) {
        continue;
      }
      s_[tensor].compute_root();
      if (is_read_once_per_element(tensor)) s_[tensor].compute_inline();
    }
  }

  // A short sum, such as a stencil's, is written out in its one reader.
  void inline_short_reductions() {
    for (const Tensor& tensor : tensors()) {
      const std::optional<int> terms = graph::few_terms(*stage(tensor).definition);
      if (!terms || schedules::is_total(stage(tensor)) || stage(tensor).is_scheduled) continue;
      const graph::TracedReducer& reducer = *stage(tensor).definition->reducer();
      if (*terms * stages::operations_in(ir::bundle_of(reducer.combining())) >
          kMostCombiningOperations)
        continue;
      const bool is_cheap = *terms <= kMostTermsPerVector && is_same_for_all_lanes(tensor);
      const bool is_output = graph_.has_output(stage(tensor));
      if (!is_output && fits_its_readers(tensor) &&
          (is_cheap || is_read_once_per_element(tensor))) {
        s_[tensor].compute_inline();
      } else if (is_output || !runs_along_rows(tensor) || *terms <= kMostTermsPerVector) {
        const Tensor last = last_to_follow(tensor);
        s_[last == tensor ? s_.cache_write(tensor, Memory::automatic) : tensor].compute_inline();
        if (last != tensor) s_[last].compute_root();
      }
    }
  }

 private:
  std::vector<Tensor> tensors() const {
    std::vector<Tensor> all;
    all.reserve(graph_.stages.size());
    for (const stages::Stage& each : graph_.stages) all.push_back(each.tensor);
    return all;
  }

  // The end of the maps that take its elements one for one, each as the only reader of the last.
  // Storing that instead takes no more memory, and spares its readers those maps.
  Tensor last_to_follow(const Tensor& stored) const {
    Tensor last = stored;
    for (Tensor at = stored; stage(at).definition->outputs.size() == 1 && !graph_.is_output(at);) {
      std::vector<const stages::Stage*> readers;
      for (const stages::Stage& each : graph_.stages) {
        const std::vector<Tensor>& reads = each.definition->reads;
        if (std::count(reads.begin(), reads.end(), at) > 0) readers.push_back(&each);
      }
      if (readers.size() != 1 || !takes_one_for_one(*readers[0], at)) break;
      at = readers[0]->tensor;
      if (at.type().bytes() <= stored.type().bytes()) last = at;
    }
    return last;
  }

  bool takes_one_for_one(const stages::Stage& reader, const Tensor& tensor) const {
    const graph::Node& node = *reader.definition;
    const std::vector<graph::Read> reads = graph::reads_in(node.body);
    const auto is_in_place = [&](const graph::Read& read) {
      return read.tensor != tensor ||
             graph::same_expr(ir::bundle_of(read.index), ir::bundle_of(node.coordinates()));
    };
    // Stored whole, a check would also see elements that nothing reads.
    const auto is_plain = [](const stages::Stage* part) {
      const auto* map = part->definition->as<graph::Map>();
      return (map == nullptr || !map->exchange) &&
             !ir::calls(part->definition->body, ir::Intrinsic::check);
    };
    const std::vector<const stages::Stage*> parts = stages::with_inlined(graph_, reader);
    return node.is<graph::Map>() && reader.level == Level::inlined && node.outputs.size() == 1 &&
           placed_.count(graph::id_of(reader.tensor)) == 0 && node.layout() == tensor.layout() &&
           graph::same_expr(ir::bundle_of(node.shape()), ir::bundle_of(tensor.shape())) &&
           std::all_of(reads.begin(), reads.end(), is_in_place) &&
           std::all_of(parts.begin(), parts.end(), is_plain);
  }

  // Stacked poolings would otherwise all be written out in the last.
  bool fits_its_readers(const Tensor& reduction) {
    const auto terms_of = [](const stages::Stage& each) {
      return graph::few_terms(*each.definition).value_or(1);
    };
    int inner = 1;
    for (const stages::Stage* part : stages::with_inlined(graph_, stage(reduction))) {
      if (const auto known = nested_terms_.find(graph::id_of(part->tensor));
          known != nested_terms_.end())
        inner = std::max(inner, known->second);
    }
    const int terms = nested_terms_[graph::id_of(reduction)] = inner * terms_of(stage(reduction));
    const std::vector<const stages::Stage*> readers = graph_.readers_of(reduction);
    return std::all_of(readers.begin(), readers.end(), [&](const stages::Stage* reader) {
      return terms * terms_of(*reader) <= kMostNestedTerms;
    });
  }

  bool is_read_once_per_element(const Tensor& tensor) const {
    const stages::Stage* reader = only_reader(tensor);
    if (reader == nullptr) return false;
    const std::vector<Tensor> streams = pattern(reader->tensor).streams();
    return std::any_of(streams.begin(), streams.end(),
                       [&](const Tensor& stream) { return stage(tensor).computes(stream); });
  }

  // Each reader then needs one value of it for a whole vector.
  bool is_same_for_all_lanes(const Tensor& tensor) const {
    for (const stages::Stage* reader : graph_.readers_of(tensor)) {
      if (!reader->definition->body.defined()) return false;
      const int axis = innermost_loop(reader->tensor);
      for (const Access& read : reads_of(tensor, *reader)) {
        if (axis >= 0 && pattern(reader->tensor).moves_with(read, axis)) return false;
      }
    }
    return true;
  }

  Schedule& s_;
  const stages::StageGraph& graph_;
  std::set<std::string> placed_;
  std::map<std::string, int> nested_terms_;
};

// How many plain kernels take as long to build. Combining is written out for every lane and thread.
int weight_of(const stages::StageGraph& graph, const stages::Stage& root) {
  constexpr int kOperationsOfAPlainKernel = 40, kCopiesOfCombining = 4;
  int operations = 0;
  for (const stages::Stage& part : graph.stages) {
    const graph::Node& node = *part.definition;
    if (part.level == Level::inlined || &graph.root_of(part) != &root || !node.body.defined())
      continue;
    operations += stages::operations_in(stages::written_out(graph, node.body));
    if (node.is<graph::Reduction>())
      operations +=
          kCopiesOfCombining * stages::operations_in(ir::bundle_of(node.reducer()->combining()));
  }
  return std::clamp(operations / kOperationsOfAPlainKernel, 1, 4);
}

// One schedule for each size class, unless their kernels would take too long to build.
std::optional<Schedule> in_classes(const Schedule& placed, schedules::SizeClass& widths, int ratio,
                                   bool asks_all, bool keeps_all_variants) {
  constexpr int kVariantsOfAKernel = 5;
  // The coarsest classes are worth a long build, as without any a short row takes a whole block.
  const int most_kernels = ratio == kCoarsestRatio ? 100 : 40;
  std::list<std::pair<Expr, Schedule>> classes;
  schedules::SizeClass sizes(ratio, asks_all,
                             graph::SizeFacts(ScheduleAccess::state(placed).graph.inputs));
  std::set<std::string> nests;
  for (int kernels = 0;;) {
    Schedule schedule = placed;
    auto& state = ScheduleAccess::state(schedule);
    schedules::Partition partition(schedule, sizes);
    partition.join_column_sums(widths);
    partition.join_outputs();
    partition.join_alike();
    map_and_fuse(schedule, sizes, widths);
    const Expr condition = sizes.condition();
    if (!sizes.advance()) {
      state.specializations.splice(state.specializations.begin(), classes);
      return schedule;
    }
    state.is_optional = !keeps_all_variants;
    for (auto& inner : state.specializations)
      ScheduleAccess::state(inner.second).is_optional = state.is_optional;
    for (const stages::Stage& stage : state.graph.stages) {
      const auto copies = static_cast<int>(state.specializations.size()) + 1;
      // A kernel that classes have in common is compiled once.
      if (!stage.has_kernel() || !nests.insert(stages::nest_text(state.graph, stage)).second)
        continue;
      kernels +=
          copies * weight_of(state.graph, stage) * (keeps_all_variants ? kVariantsOfAKernel : 1);
    }
    if (kernels > most_kernels || static_cast<int>(classes.size()) > most_kernels)
      return std::nullopt;
    classes.emplace_back(condition, schedule);
  }
}

Schedule placed_and_mapped(const std::vector<Tensor>& outputs, const Knobs& knobs,
                           schedules::SizeClass& widths) {
  Schedule schedule(outputs, knobs);
  stages::StageGraph& graph = ScheduleAccess::state(schedule).graph;
  Placer placer(schedule, graph);
  stages::limit_inlining(graph, stages::kInliningThatPays);
  schedules::Turns(schedule).copy_strided_rows();
  placer.map_row_updates(widths);
  placer.store_reused_folds();
  placer.inline_short_reductions();
  // What reads a reduction that is now written out repeats its producers too.
  stages::limit_inlining(graph, stages::kInliningThatBuilds);
  stages::inline_fusible_scans(graph);
  schedules::SizeClass unknown;
  schedules::Partition(schedule, unknown).merge_siblings();
  const bool is_invariant = is_batch_invariant(schedule);
  // A class of widths has only the fast variants, so a row's bits would depend on its strides.
  schedules::SizeClass& of_sums = is_invariant ? unknown : widths;
  if (auto classes = in_classes(schedule, of_sums, 2, true, is_invariant)) return *classes;
  for (const int ratio : {2, 4, 8, kCoarsestRatio}) {
    if (auto classes = in_classes(schedule, of_sums, ratio, false, is_invariant)) return *classes;
  }
  return in_classes(schedule, of_sums, 0, false, false).value();
}

}  // namespace

bool is_batch_invariant(Schedule& schedule) {
  const Knobs& knobs = ScheduleAccess::state(schedule).knobs;
  const auto given = knobs.find("batch_invariant");
  if (given == knobs.end()) return false;
  const std::string& value = given->second.text;
  if (value != "0" && value != "1") refuse("batch_invariant is 0 or 1, not ", value);
  return schedule.choice(given->first, {value}) == "1";
}

// The width of a row update, or of rows beside their column sums, decides where stages lie. So it
// has classes around all the others.
Schedule default_schedule(const std::vector<Tensor>& outputs, const Knobs& knobs) {
  schedules::SizeClass widths(2, true, graph::SizeFacts(stages::StageGraph(outputs).inputs));
  for (std::list<std::pair<Expr, Schedule>> classes;;) {
    Schedule schedule = placed_and_mapped(outputs, knobs, widths);
    auto& state = ScheduleAccess::state(schedule);
    const Expr condition = widths.condition();
    if (!widths.advance()) {
      state.specializations.splice(state.specializations.begin(), classes);
      return schedule;
    }
    state.is_optional = true;
    for (auto& inner : state.specializations)
      ScheduleAccess::state(inner.second).is_optional = true;
    classes.emplace_back(condition, schedule);
  }
}

Schedule default_schedule(const Tensor& output, const Knobs& knobs) {
  return default_schedule(std::vector{output}, knobs);
}

}  // namespace heddle
