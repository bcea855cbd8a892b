// ptxas orders instructions as if every load hit L1. So in a fold that gathers, it waits for the
// first coordinates of a round before it has asked for the last, and then waits again for those. A
// fence after the loads of the coordinates makes that one wait.
#include "dsl/ir/steps.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

// A kernel that asks for less relies on many threads, and holding every coordinate costs it some.
constexpr int kLeastBytesInFlight = 256;

Stmt fenced(const Stmt& round, const Kernel& k) {
  const Step fence{"", Expr(), prelude_statement("keep_loads_before", {})};
  Steps result;
  std::set<std::string> awaited;  // a run of loads that need no other, and what comes of them
  ptrdiff_t loads = 0, end_of_run = 0;
  for (const Step& step : Steps(round).list) {
    const auto* load = step.value.as<Load>();
    const bool is_global = load != nullptr && k.is_global(load->name);
    const bool waits = contains<Variable>(
        step.value, [&](const Variable* var) { return awaited.count(var->name) > 0; });
    if (is_global && waits) {
      if (loads > 1) result.list.insert(result.list.begin() + end_of_run, fence);
      awaited.clear();
      loads = 0;
    }
    result.list.push_back(step);
    if (is_global || waits) awaited.insert(step.name);
    if (!is_global) continue;
    ++loads;
    end_of_run = static_cast<ptrdiff_t>(result.list.size());
  }
  return result.nested();
}

}  // namespace

Stmt fence_loads(const Stmt& s, const Kernel& k) {
  if (k.root.bytes_in_flight < kLeastBytesInFlight) return s;
  return rewrite_statements(s, [&](const Stmt& statement) {
    const auto* loop = statement.as<For>();
    const bool is_fold = loop != nullptr && k.loops.at(loop->name).is_fold;
    return is_fold ? with_body(loop, fenced(loop->body, k)) : Stmt();
  });
}

}  // namespace heddle::lower
