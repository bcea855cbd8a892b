// Chooses which stages share a kernel, from the definitions alone.
#include <algorithm>

#include "dsl/lower/folds.h"
#include "dsl/lower/scans.h"
#include "schedules/row_update.h"
#include "schedules/schedule_state.h"
#include "schedules/stage_reads.h"

namespace heddle {
namespace {

using lower::Placement;
using schedules::Access;

constexpr int kMostTermsPerVector = 4;

class Placer : schedules::StageReads {
 public:
  Placer(Schedule& schedule, const lower::StageGraph& graph)
      : StageReads(graph), s_(schedule), graph_(graph) {}

  void map_row_updates() {
    for (const Tensor& y : tensors()) {
      const auto update = schedules::find_row_update(graph_, stage(y));
      if (!update) continue;
      schedules::map_row_update(s_, y, *update);
      for (const auto* parts : {&update->shared, &update->inlined}) {
        for (const Tensor& part : *parts) placed_.insert(part.node().id);
      }
    }
  }

  // A fold is too dear to repeat for each element that reads it.
  void store_reused_folds() {
    for (const Tensor& tensor : tensors()) {
      if (stage(tensor).placement != Placement::inlined || placed_.count(tensor.node().id) > 0 ||
          lower::folds_in(stage(tensor).definition->body).empty()) {
        continue;
      }
      s_[tensor].compute_root();
      if (is_read_once_per_element(tensor)) s_[tensor].compute_inline();
    }
  }

  // A short sum, such as a stencil's, is written out in its one reader.
  void inline_short_reductions() {
    for (const Tensor& tensor : tensors()) {
      const std::optional<int> terms = lower::few_terms(*stage(tensor).definition);
      if (!terms || schedules::is_total(stage(tensor)) || stage(tensor).is_scheduled) continue;
      const bool is_cheap = *terms <= kMostTermsPerVector && is_same_for_all_lanes(tensor);
      if (!graph_.is_output(tensor) && (is_cheap || is_read_once_per_element(tensor))) {
        s_[tensor].compute_inline();
      } else if (graph_.is_output(tensor) || !runs_along_rows(tensor) ||
                 *terms <= kMostTermsPerVector) {
        s_[s_.cache_write(tensor, Memory::automatic)].compute_inline();
      }
    }
  }

 private:
  std::vector<Tensor> tensors() const {
    std::vector<Tensor> all;
    all.reserve(graph_.stages.size());
    for (const lower::Stage& each : graph_.stages) all.push_back(each.tensor);
    return all;
  }

  bool is_read_once_per_element(const Tensor& tensor) const {
    const lower::Stage* reader = only_reader(tensor);
    if (reader == nullptr) return false;
    const std::vector<Tensor> streams = pattern(reader->tensor).streams();
    return std::count(streams.begin(), streams.end(), tensor) > 0;
  }

  // Each reader then needs one value of it for a whole vector.
  bool is_same_for_all_lanes(const Tensor& tensor) const {
    for (const lower::Stage* reader : graph_.readers_of(tensor)) {
      if (!reader->definition->body.defined()) return false;
      const int axis = innermost_loop(reader->tensor);
      for (const Access& read : reads_of(tensor, *reader)) {
        if (axis >= 0 && pattern(reader->tensor).moves_with(read, axis)) return false;
      }
    }
    return true;
  }

  Schedule& s_;
  const lower::StageGraph& graph_;
  std::set<std::string> placed_;
};

}  // namespace

Schedule default_schedule(const std::vector<Tensor>& outputs, const Knobs& knobs) {
  Schedule schedule(outputs, knobs);
  lower::StageGraph& graph = ScheduleAccess::state(schedule).graph;
  Placer placer(schedule, graph);
  placer.map_row_updates();
  placer.store_reused_folds();
  placer.inline_short_reductions();
  lower::inline_fusible_scans(graph);
  map_and_fuse(schedule);
  return schedule;
}

Schedule default_schedule(const Tensor& output, const Knobs& knobs) {
  return default_schedule(std::vector{output}, knobs);
}

}  // namespace heddle
