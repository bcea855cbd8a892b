#include "tests/properties/recipe.h"

namespace heddle::test::pipelines {

Dice Recipe::dice(const std::string& part) {
  if (std::count(used_.begin(), used_.end(), part) == 0) used_.push_back(part);
  if (!seed_) return {parts_[part], std::nullopt};
  uint64_t hash = std::mt19937_64(*seed_)();
  for (const char letter : part) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001B3;
  return {parts_[part], hash};
}

void Recipe::shrink(const std::function<bool(Recipe&)>& still_fails,
                    std::chrono::seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  const auto takes = [&](const std::string& part, const Rolls& rolls) {
    if (rolls == parts_[part] || std::chrono::steady_clock::now() >= deadline) return false;
    Recipe simpler = *this;
    simpler.seed_.reset();
    simpler.used_.clear();
    simpler.parts_[part] = rolls;
    if (!still_fails(simpler)) return false;
    *this = std::move(simpler);
    return true;
  };
  const auto drops = [&](const std::string& part) {
    return takes(part, Rolls(parts_[part].size()));
  };
  const auto lowers = [&](const std::string& part) {
    bool is_lower = false;
    for (size_t at = 0; at < parts_[part].size(); ++at) {
      Rolls zeroed = parts_[part], halved = zeroed;
      zeroed[at] = 0;
      halved[at] /= 2;
      is_lower |= takes(part, zeroed) || (halved != zeroed && takes(part, halved));
    }
    return is_lower;
  };
  const auto any_part = [&](const std::function<bool(const std::string&)>& simplify) {
    bool is_simpler = false;
    for (const std::string& part : std::vector(used_)) {
      if (std::count(used_.begin(), used_.end(), part) > 0) is_simpler |= simplify(part);
    }
    return is_simpler;
  };
  while (any_part(drops) || any_part(lowers)) continue;
}

}  // namespace heddle::test::pipelines
