// A thread runs on until it first uses a load's result, so the order of its statements decides how
// many of its loads are in flight together. Within straight-line code this moves each load of
// global memory that no earlier store can change to the front, with the index arithmetic that it
// needs, as far as registers allow.
#include <algorithm>

#include "dsl/ir/steps.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

constexpr int kBytesInFlight = 256;

bool only_prefetches(const Stmt& s) {
  return calls(s, Intrinsic::prefetch) && !contains<Store>(s, [](const Store*) { return true; });
}

bool has_effect(const Call* call) {
  return !call->is_pure() && intrinsic_of(call) != Intrinsic::prefetch;
}

class Order {
 public:
  Order(const Kernel& kernel, Steps steps, std::set<std::string> unchanged)
      : k_(kernel), steps_(std::move(steps.list)) {
    std::map<std::string, size_t> defined_at;
    for (size_t i = 0; i < steps_.size(); ++i) {
      Node& node = nodes_.emplace_back();
      const Step& step = steps_[i];
      for_each<Store>(step.statement, [&](const Store* store) { unchanged.erase(store->name); });
      if (!step.is_let() && !only_prefetches(step.statement)) continue;
      if (step.is_let()) defined_at[step.name] = i;
      const IRHandle& code =
          step.is_let() ? static_cast<const IRHandle&>(step.value) : step.statement;
      const auto may_change = [&](const Load* load) { return unchanged.count(load->name) == 0; };
      node.can_move = !contains<Load>(code, may_change) && !contains<Call>(code, has_effect);
      for_each<Variable>(code, [&](const Variable* var) {
        const auto at = defined_at.find(var->name);
        if (at == defined_at.end()) return;
        node.inputs.push_back(at->second);
        node.can_move = node.can_move && nodes_[at->second].can_move;
        node.waits = std::max(node.waits, nodes_[at->second].waits);
      });
      if (step.value.as<Load>() != nullptr) ++node.waits;
    }
  }

  // Loops and branches end a stretch: a value loaded before one would hold its register throughout.
  // A fold is the exception: it mostly waits for memory, and is often over in one round.
  Stmt sorted(int most_bytes) {
    std::vector<size_t> loads;
    int bytes = 0;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      const auto* loop = step.statement.as<For>();
      // A prefetch goes first, and keeps no load from the front.
      const bool is_prefetch = !step.is_let() && nodes_[i].can_move;
      if (is_prefetch) emit(i);
      const bool is_control =
          !is_prefetch && ((loop != nullptr && !k_.loops.at(loop->name).is_fold) ||
                           step.statement.as<IfThenElse>() != nullptr);
      if (nodes_[i].can_move && step.value.as<Load>() != nullptr) {
        loads.push_back(i);
        bytes += step.value.type().bytes() * step.value.type().lanes();
      }
      if (!is_control && bytes < most_bytes && i + 1 < steps_.size()) continue;
      std::stable_sort(loads.begin(), loads.end(),
                       [&](size_t a, size_t b) { return nodes_[a].waits < nodes_[b].waits; });
      for (const size_t load : loads) emit(load);
      for (size_t rest = 0; rest <= i; ++rest) emit(rest);
      loads.clear();
      bytes = 0;
    }
    return result_.nested();
  }

 private:
  struct Node {
    std::vector<size_t> inputs;
    int waits = 0;  // loads in the longest chain that leads to it
    bool can_move = false, is_emitted = false;
  };

  void emit(size_t i) {
    if (std::exchange(nodes_[i].is_emitted, true)) return;
    for (const size_t input : nodes_[i].inputs) emit(input);
    result_.list.push_back(steps_[i]);
  }

  const Kernel& k_;
  std::vector<Step> steps_;
  std::vector<Node> nodes_;
  Steps result_;
};

}  // namespace

Stmt hoist_loads(const Stmt& s, const Kernel& k) {
  std::set<std::string> global;
  for_each<Load>(s, [&](const Load* load) {
    if (k.is_global(load->name)) global.insert(load->name);
  });
  // In a hand-written pipeline, other threads may store what this one loads.
  if (k.is_hand_written) for_each<Store>(s, [&](const Store* store) { global.erase(store->name); });
  // With room for the coordinates of a fold's values, since each cut in a round is another wait.
  const int bytes_of_a_round =
      2 * std::clamp(k.root.bytes_in_flight, kBytesInFlight / 2, kBytesInFlight);
  const auto sorted = [&](const Stmt& body, int most_bytes = kBytesInFlight) {
    return body.defined() ? Order(k, Steps(body), global).sorted(most_bytes) : body;
  };
  return sorted(rewrite_statements(s, [&](const Stmt& statement) {
    if (const auto* loop = statement.as<For>()) {
      const bool is_fold = k.loops.at(loop->name).is_fold;
      return with_body(loop, sorted(loop->body, is_fold ? bytes_of_a_round : kBytesInFlight));
    }
    const auto* branch = statement.as<IfThenElse>();
    if (branch == nullptr) return Stmt();
    return IfThenElse::make(branch->condition, sorted(branch->then_case),
                            sorted(branch->else_case));
  }));
}

}  // namespace heddle::lower
