#include "dsl/ops/registry/stored_grouping.h"

#include <array>

#include "dsl/ops/registry/parse.h"

namespace heddle::registry {
namespace {

// The sizes of a Grouping's four tensors do not always tell its number of keys. So the last tensor
// has that many rows and no columns, and a call can check it without reading anything.
constexpr std::array kParts{"grouping_keys", "grouping_order", "grouping_starts", "grouping_count",
                            "grouping_range"};

}  // namespace

Applied storing(const Grouping& grouping) {
  std::vector<Tensor> parts = grouping.tensors();
  parts.push_back(
      compute(kParts.back(), {grouping.key_count, 0}, [](const Index&) { return Expr(0); }));
  Applied applied;
  for (size_t i = 0; i < parts.size(); ++i) applied.outputs.emplace_back(kParts.at(i), parts[i]);
  return applied;
}

Entry taking_a_grouping(Entry entry) {
  entry.tensors.insert(entry.tensors.end(), kParts.begin(), kParts.end());
  entry.optional.insert(entry.optional.end(), kParts.begin(), kParts.end());
  return entry;
}

std::optional<Grouping> grouping_in(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> parts;
  std::vector<std::string> missing;
  for (const char* name : kParts) {
    if (const std::optional<Tensor> part = find_named(tensors, name)) {
      parts.push_back(*part);
    } else {
      missing.emplace_back(name);
    }
  }
  if (parts.empty()) return std::nullopt;
  if (!missing.empty()) refuse_value("the stored grouping lacks ", join(missing, ", "));
  const Tensor& range = parts.back();
  if (range.rank() != 2) refuse_value(range.name(), " must have rank 2, not ", range.rank());
  return Grouping{range.size(0), parts[0], parts[1], parts[2], parts[3]};
}

}  // namespace heddle::registry
