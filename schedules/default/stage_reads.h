// Questions about who reads a stage and how, which both halves of the default schedule ask.
#pragma once

#include "schedules/default/access_pattern.h"

namespace heddle::schedules {

/// It may turn out to come from the tiles of its scan, so it is mapped last.
inline bool is_total(const stages::Stage& stage) {
  const auto* reduction = stage.definition->as<graph::Reduction>();
  return reduction != nullptr && !reduction->total_of.empty();
}

inline bool is_reduction(const stages::Stage& stage) {
  return stage.definition->is<graph::Reduction>();
}

/// A few neighbouring terms of a reduction, whose neighbouring elements then follow them in memory.
struct ShortRun {
  int axis = 0;      // of the domain
  int64_t step = 1;  // along that axis, from one of them to the next
  int length = 1;
};

class StageReads {
 public:
  explicit StageReads(const stages::StageGraph& graph) : graph_(graph) {}

  const stages::Stage& stage(const Tensor& tensor) const { return *graph_.find(tensor); }
  AccessPattern pattern(const Tensor& tensor) const { return {graph_, stage(tensor)}; }
  /// Of the tensor, or of another result of its stage. Each place counts once.
  std::vector<Access> reads_of(const Tensor& tensor, const stages::Stage& reader) const;
  /// Null unless one stage reads it, in one place.
  const stages::Stage* only_reader(const Tensor& tensor) const;
  /// The stages whose loops a kernel's are.
  std::vector<Tensor> with_guests(const Tensor& y) const;
  bool is_global(const Tensor& tensor) const;
  /// Its streams in global memory that a step along `axis` moves through contiguously.
  std::vector<Tensor> streams_along(const Tensor& y, int axis) const;
  int innermost_loop(const Tensor& y) const;
  /// Whether a reduction's neighbouring terms are neighbours in memory.
  bool runs_along_rows(const Tensor& reduction) const;
  std::optional<ShortRun> short_run_of(const Tensor& reduction) const;

 private:
  const stages::StageGraph& graph_;
};

}  // namespace heddle::schedules
