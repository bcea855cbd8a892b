// An inlined stage is written out once for each place at which its kernel needs it. Where stages
// read several places of each other, as stencils do, that multiplies with each one. So this follows
// the places from each kernel back through its producers, and stores the first stage that the
// kernel has no room for. That stage then starts a kernel of its own.
#include "dsl/stages/limit_inlining.h"

#include <algorithm>

#include "dsl/ir/intrinsics.h"

namespace heddle::stages {

using namespace ir;

namespace {

// A stage that spends no more operations than this on one load would gain nothing by being stored.
constexpr int kNextToNothing = 16;

// One evaluation of a stage. Each side of an if_then_else has its own, under its own mask.
struct Instance {
  size_t kernel = 0;  // the position of the stage whose loops it is in
  Index index;
  int branch = 0;
};

using Reads = std::set<Expr, IRGraphDeepCompare>;

struct Work {
  int64_t repeated = 0, total = 0;
};

// Storing it would save no work, and take at least as many bytes as storing what it reads.
bool only_copies_or_widens(const Node& node) {
  const auto* conversion = node.body.as<Cast>();
  const bool widens = conversion != nullptr && node.type().bits() > conversion->value.type().bits();
  const std::optional<Read> read = as_read(widens ? conversion->value : node.body);
  const auto is_plain = [](const Expr& at) { return at.as<Variable>() != nullptr || is_const(at); };
  return read && std::all_of(read->index.begin(), read->index.end(), is_plain);
}

class Limiter {
 public:
  Limiter(StageGraph& graph, const InliningLimits& limits)
      : graph_(graph),
        limits_(limits),
        instances_(graph.stages.size()),
        seen_(graph.stages.size()),
        work_(graph.stages.size()) {
    for (const Stage& stage : graph.stages) traits_.push_back(traits_of(stage));
  }

  void run() {
    for (size_t at = graph_.stages.size(); at-- > 0;) {
      Stage& stage = graph_.stages[at];
      const Node& node = *stage.definition;
      if (!node.body.defined()) continue;
      const Expr element = stage.level == Level::inlined ? element_of(node) : node.body;
      const int operations = operations_in(element);
      std::map<size_t, Work> added = work_of(at, operations);
      if (stage.level == Level::inlined && must_be_stored(at, operations, added))
        stage.level = Level::root;
      if (stage.level != Level::inlined) {
        instances_[at] = {{at, node.coordinates()}};
        added = work_of(at, operations);
      }
      for (const auto& [kernel, work] : added) {
        work_[kernel].repeated += work.repeated;
        work_[kernel].total += work.total;
      }
      for (const Instance& instance : instances_[at]) {
        Reads around;
        choices_.clear();
        add_reads(node, element, instance, around);
      }
    }
  }

 private:
  // Of a stage and all that is inlined in it.
  struct Traits {
    bool needs_reader = false;  // a part of it is computed in its reader's loops
    bool checks_data = false;   // stored whole, it would check elements that nothing reads
    bool inlines = false;
  };

  Traits traits_of(const Stage& stage) const {
    Traits traits{stage.level == Level::attached ||
                      (stage.level == Level::inlined && stage.definition->is<Scan>()),
                  calls(stage.definition->body, Intrinsic::check)};
    for (const Tensor& read : stage.definition->reads) {
      const Stage* producer = graph_.find(read);
      if (producer == nullptr || producer->level == Level::root) continue;
      const Traits& inner = traits_[graph_.position_of(read)];
      traits = {traits.needs_reader || inner.needs_reader, traits.checks_data || inner.checks_data,
                true};
    }
    return traits;
  }

  std::map<size_t, Work> work_of(size_t at, int operations) const {
    std::map<size_t, Work> all;
    for (const Instance& instance : instances_[at]) {
      Work& work = all[instance.kernel];
      work = {work.total, work.total + operations};
    }
    return all;
  }

  bool must_be_stored(size_t at, int operations, const std::map<size_t, Work>& added) const {
    const Stage& stage = graph_.stages[at];
    const Traits& traits = traits_[at];
    if (!stage.definition->is<Map>() || stage.is_scheduled || traits.needs_reader) return false;
    if (only_copies_or_widens(*stage.definition)) return false;
    if (!traits.inlines && operations <= kNextToNothing &&
        reads_in(stage.definition->body).size() <= 1)
      return false;
    return std::any_of(added.begin(), added.end(), [&](const auto& each) {
      const auto& [kernel, work] = each;
      const bool is_dear_to_store =
          traits.checks_data ||
          stage.definition->domain.size() > graph_.stages[kernel].definition->domain.size();
      const InliningLimits& limits = is_dear_to_store ? kInliningThatBuilds : limits_;
      return (traits.inlines && added.size() > limits.readers) ||
             (work.repeated > 0 && work_[kernel].repeated + work.repeated > limits.repeated) ||
             work_[kernel].total + work.total > limits.total;
    });
  }

  // `around` has the reads that are evaluated anyway, under a weaker condition.
  void add_reads(const Node& node, const Expr& root, const Instance& reader, Reads& around) {
    replace(root, [&](const Expr& e) {
      if (const Call* choice = Call::as_intrinsic(e, {Call::if_then_else})) {
        if (!choices_.insert(choice).second) return e;
        add_reads(node, choice->args[0], reader, around);
        for (const Expr& side : {choice->args[1], choice->args[2]}) {
          Reads inside = around;
          add_reads(node, side, {reader.kernel, reader.index, ++branches_}, inside);
        }
        return e;
      }
      const std::optional<Read> read = as_read(e);
      const Stage* producer = read ? graph_.find(read->tensor) : nullptr;
      if (producer != nullptr && producer->level == Level::inlined && around.insert(e).second) {
        const Index index = operands_of(at_index(node, bundle_of(read->index), reader.index));
        const size_t at = graph_.position_of(read->tensor);
        if (seen_[at][{reader.kernel, reader.branch}].insert(bundle_of(index)).second)
          instances_[at].push_back({reader.kernel, index, reader.branch});
      }
      return Expr();
    });
  }

  StageGraph& graph_;
  InliningLimits limits_;
  // These four are by the position of a stage.
  std::vector<Traits> traits_;
  std::vector<std::vector<Instance>> instances_;
  std::vector<std::map<std::pair<size_t, int>, Reads>> seen_;
  std::vector<Work> work_;
  int branches_ = 0;
  std::set<const IRNode*> choices_;  // those of the instance at hand that have been followed
};

}  // namespace

void limit_inlining(StageGraph& graph, const InliningLimits& limits) {
  Limiter(graph, limits).run();
}

int operations_in(const Expr& e) {
  int count = 0;
  walk(
      e,
      [&](const Expr& node) { count += node.as<Variable>() == nullptr && !is_const(node) ? 1 : 0; },
      {});
  return count;
}

}  // namespace heddle::stages
