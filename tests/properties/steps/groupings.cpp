#include "tests/properties/steps/groupings.h"

#include <map>

namespace heddle::test::pipelines {

Groups::Groups(const Exact& index, int64_t key_count) {
  std::map<int64_t, Sizes> entries;
  for (int64_t key = 0; key < key_count && key_count <= index.count(); ++key) entries[key] = {};
  for (int64_t at = 0; at < index.count(); ++at) entries[index.values[at].integer()].push_back(at);
  entries.erase(-1);
  for (const auto& [key, members] : entries) {
    starts.push_back(static_cast<int64_t>(order.size()));
    keys.insert(keys.end(), members.size(), key);
    order.insert(order.end(), members.begin(), members.end());
  }
  count = static_cast<int64_t>(entries.size());
  starts.resize(std::min(key_count, index.count()) + 1, static_cast<int64_t>(order.size()));
  keys.resize(index.count(), -1);
  for (int64_t at = 0; at < index.count(); ++at) {
    if (index.values[at].integer() == -1) order.push_back(at);
  }
}

Exact array_of(const Sizes& values) {
  return {{static_cast<int64_t>(values.size())}, [&](const Sizes& i) { return values[i[0]]; }};
}

Named<Grouping> stored_grouping(Pipeline& p, const Named<Expr>& entries, const Named<Expr>& keys,
                                const std::function<Groups(const Case&)>& groups) {
  const std::string name = p.listing.next_name();
  Named<Grouping> grouping = p.listing.declare(
      HEDDLE_WRITTEN((name, entries, keys), grouping_placeholder(name, entries, keys)));
  p.add_input({grouping.keys, name + ".keys"},
              [=](const Case& call) { return array_of(groups(call).keys); });
  p.add_input({grouping.order, name + ".order"},
              [=](const Case& call) { return array_of(groups(call).order); });
  p.add_input({grouping.starts, name + ".starts"},
              [=](const Case& call) { return array_of(groups(call).starts); });
  p.add_input({grouping.count, name + ".count"}, [=](const Case& call) {
    return Exact({}, [&](const Sizes&) { return groups(call).count; });
  });
  return grouping;
}

MaybeGrouping random_grouping(Pipeline& p, Dice& dice, const Node& index, const Named<Expr>& keys,
                              const std::function<Groups(const Case&)>& groups,
                              const std::function<Named<Grouping>(const std::string&)>& make) {
  if (!dice.one_in(3)) return {std::nullopt, "{}"};
  const Named<Expr> entries(element_count(index.shape()),
                            cat("element_count(", index.code, ".shape())"));
  const Named<Grouping> grouping = dice.all_but_one_in(3)
                                       ? stored_grouping(p, entries, keys, groups)
                                       : make(p.listing.next_name());
  return {grouping, grouping.code};
}

}  // namespace heddle::test::pipelines
