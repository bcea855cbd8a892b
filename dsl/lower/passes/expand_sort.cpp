#include "dsl/ir/intrinsics.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {

// The words of all lanes go into one vector, and the prelude's network sorts them.
Values expand_sort(const Call& call, Kernel& k, Steps& steps) {
  const Collective& sort = k.collectives.at(number_of(&call));
  const int lanes = call.type.lanes();
  const auto threads = static_cast<int>(sort.extents.empty() ? 1 : sort.extents[0]);
  if (lanes > 1 && !sort.is_along_vector)
    k.refuse(nullptr, "its vectors lie across the sorted rows", "vectorize along the sorted axis");
  if (threads > 1 && k.block.group(sort.across[0]).span() != threads) {
    k.refuse(nullptr, "a stage inside it has more threads along the sorted axis",
             "give both the same number");
  }
  const Values words(call.args.begin() + 1, call.args.end() - 1);
  Values all;
  for (const Expr& word : words) {
    const Expr named = k.named(steps, "keys", word);
    for (int lane = 0; lane < lanes; ++lane) all.push_back(lane_of(named, lane));
  }
  const auto block = static_cast<int>(k.block.threads());
  Values operands{from_lanes(all)};
  if (threads > kWarpSize) {
    const Type type = call.type.element_of();
    k.shared.push_back({k.fresh("exchanged"), type, wide(block * static_cast<int>(all.size()))});
    operands.insert(operands.begin(), variable(k.shared.back().name, type));
  }
  const Expr ordered =
      steps.let(k.fresh("sorted"), call_to(Intrinsic::sort_across, operands.back().type(), operands,
                                           {threads > kWarpSize ? kWholeBlock : threads, threads,
                                            static_cast<int>(words.size()), block}));
  Values results;
  for (int first = 0; first < static_cast<int>(all.size()); first += lanes) {
    Values own;
    for (int lane = 0; lane < lanes; ++lane) own.push_back(lane_of(ordered, first + lane));
    results.push_back(words.size() == 1 ? ordered : from_lanes(own));
  }
  return results;
}

}  // namespace heddle::lower
