// A schedule as data: a stage for each node that the outputs need.
#pragma once

#include <unordered_map>

#include "dsl/stages/stage.h"

namespace heddle::stages {

struct StageGraph {
  explicit StageGraph(const std::vector<Tensor>& outputs);

  /// The stage that computes a tensor. Null for a placeholder, and for one that is not needed.
  const Stage* find(const Tensor& tensor) const { return find(id_of(tensor)); }
  const Stage* find(const std::string& id) const;
  Stage* find(const Tensor& tensor);
  size_t position_of(const Tensor& tensor) const { return positions_.at(id_of(tensor)); }
  bool is_output(const Tensor& tensor) const;
  bool has_output(const Stage& stage) const;
  /// Adds a stage before `position`.
  Stage& insert(const Tensor& tensor, size_t position);
  /// The same for these tensors, and for all that they need and the graph lacks.
  void insert_all(const std::vector<Tensor>& tensors, size_t position);
  /// Gives the stage of `tensor` another definition of the same values, and adds what that reads.
  void redefine(const Tensor& tensor, const Node& definition);
  /// Removes the stages that no output needs any more.
  void drop_unneeded();
  /// Takes the same stages, in another order.
  void reorder(std::vector<Stage> sorted);
  /// The stages that `host` stores besides its own results.
  std::vector<const Stage*> guests_of(const Stage& host) const;

  /// The stages that are not inlined and read `tensor`, or another result of its stage, directly
  /// or through inlined ones.
  std::vector<const Stage*> readers_of(const Tensor& tensor) const;
  /// The tensors that are not inlined and that `stage` reads, likewise.
  std::vector<Tensor> sources_of(const Stage& stage) const;
  bool uses_clusters() const;
  /// The root stage in whose kernel a stage that is not inlined runs.
  const Stage& root_of(const Stage& stage) const;

  std::vector<Tensor> outputs, inputs;
  std::vector<Stage> stages;  // producers first

 private:
  void collect(const Tensor& tensor);
  std::string unique_name(const std::string& name);
  void note_positions(size_t first);

  std::unordered_map<std::string, size_t> positions_;  // by the id of each result
  std::unordered_map<std::string, int> names_;  // with the last number that was added to each
};

/// The distinct reads of a stage, and those of the inlined stages that it reads, in the stage's own
/// coordinates. It looks into `entered` too, whatever its placement.
std::vector<Read> reads_through_inlined(const StageGraph& graph, const Stage& stage,
                                        const Stage* entered = nullptr);
/// The stage, and the inlined ones that it reads, directly or through others. Scans are left out.
std::vector<const Stage*> with_inlined(const StageGraph& graph, const Stage& stage);

/// `e` with the inlined stages written out in it, but for scans.
Expr written_out(const StageGraph& graph, const Expr& e);

/// A graph, and the condition on sizes under which a call takes it.
struct Specialization {
  Expr condition;
  StageGraph graph;
  /// It is there for speed alone, so it gets only the fast variants.
  bool is_optional = false;
};

}  // namespace heddle::stages
