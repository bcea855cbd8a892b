#include "dsl/stages/scans.h"

#include <algorithm>

#include "dsl/ir/host_values.h"
#include "dsl/ir/ir.h"
#include "dsl/stages/nest_text.h"

namespace heddle::stages {

using namespace ir;

namespace {

bool is_scan(const Stage& stage) {
  return stage.definition->is<Scan>();
}

std::vector<ScanUse> uses_in(const StageGraph& graph, const Stage& stage, const Stage* entered) {
  std::vector<ScanUse> uses;
  if (is_scan(stage)) uses.push_back({&stage, stage.definition->coordinates()});
  for (const Read& read : reads_through_inlined(graph, stage, entered)) {
    const Stage* producer = graph.find(read.tensor);
    if (producer != nullptr && is_scan(*producer) &&
        (producer->level == Level::inlined || producer == entered)) {
      const auto is_same = [&](const ScanUse& use) {
        return use.scan == producer && same_expr(bundle_of(use.index), bundle_of(read.index));
      };
      if (std::none_of(uses.begin(), uses.end(), is_same)) uses.push_back({producer, read.index});
    }
  }
  return uses;
}

}  // namespace

std::vector<ScanUse> scans_in(const StageGraph& graph, const Stage& stage) {
  return uses_in(graph, stage, nullptr);
}

std::optional<std::vector<int>> scanned_axes_in(const Stage& stage, const Node& scan,
                                                const Index& index) {
  const Node& node = *stage.definition;
  if (!stage.has_kernel() || node.is<Reduction>() || node.is<RowSort>()) return std::nullopt;
  std::vector<int> axes;
  // The other axes too: a scan reads its terms whatever the conditions around its use.
  for (int axis = 0; axis < scan.rank(); ++axis) {
    const auto own = std::find_if(node.axes.begin(), node.axes.end(), [&](const Halide::Var& var) {
      return same_expr(var, index[axis]);
    });
    if (own == node.axes.end()) return std::nullopt;
    const auto own_axis = static_cast<int>(own - node.axes.begin());
    const auto moves = [&](const Expr& coordinate) { return depends_on(coordinate, *own); };
    if (!same_expr(node.domain[own_axis], scan.shape()[axis]) ||
        std::count_if(index.begin(), index.end(), moves) > 1) {
      return std::nullopt;
    }
    if (axis >= scan.scanned().first && axis < scan.scanned().end) axes.push_back(own_axis);
  }
  return axes;
}

void inline_fusible_scans(StageGraph& graph) {
  for (Stage& scan : graph.stages) {
    if (!is_scan(scan) || graph.has_output(scan)) continue;
    const std::vector<const Stage*> readers = graph.readers_of(scan.tensor);
    const std::vector<ScanUse> uses =
        readers.size() == 1 ? uses_in(graph, *readers[0], &scan) : std::vector<ScanUse>();
    // A reader with more axes would repeat the scan along them, and one that has its loops already
    // may take the terms out of order.
    if (uses.size() == 1 && !readers[0]->is_scheduled &&
        scanned_axes_in(*readers[0], *scan.definition, uses[0].index) &&
        readers[0]->definition->domain.size() == scan.definition->domain.size()) {
      scan.level = Level::inlined;
    }
  }
}

ScanLoops scan_loops(const StageGraph& graph, const Stage& stage, const Node& scan,
                     const Index& index) {
  const auto refuse_nest = [&](const std::string& problem, const char* fix) {
    refuse_schedule(graph, stage, cat("it computes the scan ", scan.name(), ", but ", problem),
                    fix);
  };
  const auto axes = scanned_axes_in(stage, scan, index);
  if (!axes) {
    refuse_nest("is no root stage that reads it at its own coordinates",
                "give the scan compute_root");
  }
  std::vector<int> order = *axes;
  Expr tile = wide(1);
  for (const Relation& r : stage.relations) {
    const auto at = std::find(order.begin(), order.end(), r.is_split ? r.whole : r.outer);
    if (r.is_split && at != order.end()) {
      if (r.tail == Tail::shift_inwards)
        refuse_nest("a tail would repeat its terms", "use Tail::guard");
      if (at == order.begin()) tile = product({tile, stage.loops[r.inner].extent});
      *at = r.inner;
      order.insert(at, r.outer);
    } else if (!r.is_split && at != order.end() && at + 1 != order.end() && at[1] == r.inner) {
      if (at == order.begin() && !is_const_one(tile)) tile = wide(0);
      *at = r.whole;
      order.erase(at + 1);
    } else if (!r.is_split &&
               (at != order.end() || std::count(order.begin(), order.end(), r.inner) > 0)) {
      refuse_nest("fuses one of its loops with a loop that does not follow it",
                  "fuse the scanned axes only with each other, in order");
    }
  }

  ScanLoops loops;
  for (const int loop : order) {
    const Binding binding = stage.loops[loop].binding;
    bool is_in_order = !loops.vector;
    if (is_block(binding)) {
      is_in_order = loop == order.front() && !is_const_zero(tile) &&
                    (axes->size() == 1 || stage.leaves_of(axes->back()).front() == loop);
      loops.block = loop;
    } else if (binding == Binding::cluster_block) {
      is_in_order = false;
    } else if (is_thread(binding)) {
      loops.threads.push_back(loop);
    } else if (binding == Binding::vectorized) {
      loops.vector = loop;
    } else {
      is_in_order =
          is_in_order && loops.threads.empty() &&
          (loops.serial.empty() || stage.depth_of(loops.serial.back()) < stage.depth_of(loop));
      loops.serial.push_back(loop);
    }
    if (!is_in_order) {
      refuse_nest(
          cat("loop ", stage.loops[loop].name, " would take its terms out of order"),
          "fuse the scanned axes, and split them from the outside in into at most one block "
          "loop, then serial loops, then threads, then a vector");
    }
  }
  for (size_t depth = loops.serial.empty() ? stage.nest.size() : stage.depth_of(loops.serial[0]);
       depth < stage.nest.size(); ++depth) {
    const LoopData& inner = stage.loops[stage.nest[depth]];
    if ((inner.binding == Binding::serial || inner.binding == Binding::unrolled) &&
        std::count(order.begin(), order.end(), stage.nest[depth]) == 0) {
      refuse_nest(cat("loop ", inner.name, " lies inside its serial loop"),
                  "reorder that loop outside, or bind or vectorize it");
    }
  }
  loops.tile = tile;
  return loops;
}

bool is_compaction(const StageGraph& graph, const Stage& stage) {
  if (!stage.definition->is<Placement>() || stage.definition->rank() != 1) return false;
  if (stage.definition->adds_atomically() || stage.definition->outputs.size() > 1) return false;
  const Placed entry = unpack_entries(stage.definition->body)[0];
  const auto read = as_read(entry.index[0]);
  const Stage* ranks = read ? graph.find(read->tensor) : nullptr;
  if (ranks == nullptr || !is_scan(*ranks) || ranks->level != Level::inlined) return false;
  const Node& scan = *ranks->definition;
  const Expr term = written_out(graph, at_index(scan, term_state(scan, scan.body)[0], read->index));
  return scan.scanned().is_exclusive && !scan.scanned().is_reversed &&
         scan.scanned().end - scan.scanned().first ==
             static_cast<int>(stage.definition->domain.size()) &&
         scan.reducer()->tag() == TracedReducer::Tag::sum &&
         same_expr(term, cast(scan.type(), written_out(graph, entry.condition)));
}

}  // namespace heddle::stages
