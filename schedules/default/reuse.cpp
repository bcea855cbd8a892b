#include "schedules/default/reuse.h"

#include <unordered_map>

#include "dsl/ir/promises.h"

namespace heddle::schedules {
namespace {

using namespace ir;

// In instructions for a value that all lanes share, or for each lane.
constexpr int kDearOperation = 8;
// For each lane, what a strip must save to be worth its registers.
constexpr int kLeastSaved = 5;
constexpr size_t kMostReads = 128;
// In registers, as whole vectors, beside a long strip.
constexpr size_t kReadsThatFit = 12;

// The axes that each part of an expression depends on, as bits.
using Dependence = std::unordered_map<const IRNode*, uint32_t>;

uint32_t note_axes(const Expr& e, const graph::Node& node, Dependence& known) {
  if (const auto found = known.find(e.get()); found != known.end()) return found->second;
  uint32_t axes = 0;
  for (size_t axis = 0; e.as<Variable>() != nullptr && axis < node.axes.size(); ++axis)
    axes |= e.as<Variable>()->name == node.axes[axis].name() ? 1U << axis : 0;
  for (const Expr& operand : operands_of(e)) axes |= note_axes(operand, node, known);
  return known[e.get()] = axes;
}

int instructions_for(const Expr& e, bool is_vector, int lanes) {
  if (graph::as_read(e)) return 4;
  if (!e.type().is_float() || operands_of(e).empty()) return 0;
  const bool is_dear =
      e.as<Div>() != nullptr || (e.as<Call>() != nullptr && !e.as<Call>()->is_intrinsic());
  return (is_dear ? kDearOperation : 1) * (is_vector ? lanes : 1);
}

// The reads that the element so many steps along the axis makes too.
int shifted_reads(const graph::Node& node, const std::vector<graph::Read>& reads, int axis,
                  int steps = 1) {
  Index next = node.coordinates();
  next[axis] += steps;
  const auto place = [&](const graph::Read& read, const Index& at) {
    Index index = read.index;
    for (Expr& coordinate : index)
      coordinate = simplify(graph::at_index(node, without_promises(coordinate), at));
    return graph::read_of(read.tensor, index);
  };
  std::set<Expr, IRGraphDeepCompare> own, shared;
  for (const graph::Read& read : reads) own.insert(place(read, node.coordinates()));
  for (const graph::Read& read : reads) {
    if (graph::depends_on(bundle_of(read.index), node.axes[axis]) &&
        own.count(place(read, next)) > 0)
      shared.insert(place(read, next));
  }
  return static_cast<int>(shared.size());
}

std::vector<graph::Read> direct_reads_in(const Expr& body) {
  std::vector<graph::Read> reads = graph::reads_in(body);
  const auto follows_data = [](const graph::Read& read) {
    return !graph::reads_in(bundle_of(read.index)).empty();
  };
  reads.erase(std::remove_if(reads.begin(), reads.end(), follows_data), reads.end());
  return reads;
}

}  // namespace

bool do_halves_share_reads(const stages::StageGraph& graph, const stages::Stage& stage, int lanes) {
  const graph::Node& node = *stage.definition;
  const int axis = node.layout().back();
  const int64_t length = known_value(node.domain[axis]).value_or(0);
  if (length == 0 || length % (int64_t{2} * lanes) != 0) return false;
  const std::vector<graph::Read> reads = direct_reads_in(stages::written_out(graph, node.body));
  return reads.size() <= kMostReads &&
         shifted_reads(node, reads, axis, static_cast<int>(length / 2)) > 1;
}

std::optional<Strip> strip_with_most_reuse(const stages::StageGraph& graph,
                                           const stages::Stage& stage, int lanes) {
  const graph::Node& node = *stage.definition;
  const Layout& layout = node.layout();
  if (layout.size() < 2) return std::nullopt;
  const Expr body = stages::written_out(graph, node.body);
  const std::vector<graph::Read> reads = direct_reads_in(body);
  if (reads.size() > kMostReads) return std::nullopt;
  Dependence axes;
  note_axes(body, node, axes);

  // Where lanes share nothing, as with channels last, all that a thread saves is along its strip.
  const bool are_lanes_apart = shifted_reads(node, reads, layout.back()) == 0;
  std::optional<Strip> best;
  int most = kLeastSaved * lanes;
  for (auto axis = layout.rbegin() + 1; axis != layout.rend(); ++axis) {
    // A batch may well be 1.
    const std::optional<int64_t> size = known_value(node.domain[*axis]);
    if (size ? *size < 4 : *axis == layout[0] && layout.size() > 2) continue;
    const int shifted = reads.size() > 1 ? shifted_reads(node, reads, *axis) : 0;
    int saved = shifted * (4 + lanes);
    for (const auto& [part, bits] : axes) {
      if (bits != 0 && (bits >> *axis & 1) == 0)
        saved += instructions_for(Expr(static_cast<const BaseExprNode*>(part)),
                                  (bits >> layout.back() & 1) != 0, lanes);
    }
    // An axis further out must save clearly more, as its strips lie further apart.
    if (saved < most) continue;
    best = Strip{*axis, lanes};
    if (shifted > 0 && are_lanes_apart)
      best = Strip{*axis, reads.size() > kReadsThatFit ? std::max(lanes / 2, 1) : lanes, 8};
    most = saved * 5 / 4;
  }
  return best;
}

}  // namespace heddle::schedules
