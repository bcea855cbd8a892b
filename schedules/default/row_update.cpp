#include "schedules/default/row_update.h"

#include <algorithm>

#include "dsl/ir/folds.h"
#include "schedules/default/access_pattern.h"

namespace heddle::schedules {
namespace {

using stages::Level;

// A value of each row may have an axis of one element, so that it broadcasts along the row.
bool has_columns(const stages::Stage& stage, const stages::Stage& root) {
  const Shape& domain = stage.definition->domain;
  return domain.size() == 2 && graph::same_expr(domain[1], root.definition->domain[1]);
}

bool lies_along_rows(const stages::Stage& stage, const stages::Stage& root) {
  const graph::Node& node = *stage.definition;
  const bool is_single =
      node.is<graph::Map>() && node.rank() == 2 && known_value(node.domain[1]) == 1;
  return node.rank() > 0 && graph::same_expr(node.domain[0], root.definition->domain[0]) &&
         (node.domain.size() == 1 || is_single || has_columns(stage, root));
}

bool is_read_by_own_row(const stages::Stage& stage, const stages::Stage& reader,
                        const stages::Stage& root) {
  const Index own = reader.definition->coordinates();
  const bool needs_column = stage.tensor.rank() == 2 && has_columns(stage, root);
  const auto is_own = [&](const graph::Read& read) {
    return read.tensor != stage.tensor ||
           (graph::same_expr(read.index[0], own[0]) &&
            (!needs_column ||
             (has_columns(reader, root) && graph::same_expr(read.index[1], own[1]))));
  };
  const std::vector<graph::Read> reads = graph::reads_in(reader.definition->body);
  return std::all_of(reads.begin(), reads.end(), is_own);
}

// Producers first, and without the stage itself.
std::vector<const stages::Stage*> stages_of_rows(const stages::StageGraph& graph,
                                                 const stages::Stage& root) {
  std::vector<const stages::Stage*> inside{&root};
  for (auto stage = graph.stages.rbegin(); stage != graph.stages.rend(); ++stage) {
    const graph::Node& node = *stage->definition;
    const auto fits = [&](const stages::Stage& reader) {
      return !reader.reads(stage->tensor) ||
             (std::count(inside.begin(), inside.end(), &reader) > 0 &&
              is_read_by_own_row(*stage, reader, root));
    };
    const auto is_reader = [&](const stages::Stage* reader) {
      return reader->reads(stage->tensor);
    };
    if ((node.is<graph::Map>() || node.is<graph::Reduction>()) && node.outputs.size() == 1 &&
        !stage->is_scheduled && !graph.is_output(stage->tensor) && lies_along_rows(*stage, root) &&
        std::any_of(inside.begin(), inside.end(), is_reader) &&
        std::all_of(graph.stages.begin(), graph.stages.end(), fits)) {
      inside.push_back(&*stage);
    }
  }
  return {inside.rbegin(), inside.rend() - 1};
}

}  // namespace

std::optional<RowUpdate> find_row_update(const stages::StageGraph& graph,
                                         const stages::Stage& stage) {
  if (!stage.definition->is<graph::Placement>() || stage.definition->domain.size() != 2 ||
      stage.is_scheduled)
    return std::nullopt;
  std::vector<const stages::Stage*> inside = stages_of_rows(graph, stage);
  RowUpdate update;
  update.lanes = AccessPattern(graph, stage).most_lanes_along(1);
  std::vector<Tensor>
      of_row;  // the values that a row must not read twice, and what follows from them
  const auto follows = [&](const stages::Stage& reader) {
    return std::any_of(of_row.begin(), of_row.end(),
                       [&](const Tensor& t) { return reader.reads(t); });
  };
  inside.push_back(&stage);
  for (const stages::Stage* part : inside) {
    const Tensor& tensor = part->tensor;
    const auto feeds_columns = [&](const stages::Stage* reader) {
      return has_columns(*reader, stage) && reader->reads(tensor);
    };
    const auto sums_it = [&](const stages::Stage* reader) {
      const std::vector<graph::Read> all = stages::reads_through_inlined(graph, *reader);
      return reader->definition->is<graph::Reduction>() &&
             std::any_of(all.begin(), all.end(),
                         [&](const graph::Read& read) { return read.tensor == tensor; });
    };
    if (part == &stage) break;
    if (part->definition->is<graph::Reduction>()) {
      update.reductions.push_back(tensor);
      of_row.push_back(tensor);
    } else if (has_columns(*part, stage)) {
      const std::vector<ir::Fold> folds = ir::folds_in(part->definition->body);
      if (folds.empty() || part->level != Level::inlined) continue;
      if (const Expr sharing = ir::sharing_among(folds); known_value(sharing) != 0)
        update.sharing = sharing;
      (std::any_of(inside.begin(), inside.end(), sums_it) ? update.shared : update.inlined)
          .push_back(tensor);
    } else if (part->level == Level::root || follows(*part)) {
      of_row.push_back(tensor);
      (std::any_of(inside.begin(), inside.end(), feeds_columns) ? update.broadcasts
                                                                : update.inlined)
          .push_back(tensor);
    }
  }
  return of_row.empty() ? std::nullopt : std::optional(update);
}

}  // namespace heddle::schedules
