#include "dsl/support/spelling.h"

#include <algorithm>

namespace heddle {
namespace {

// How many letters must be added, dropped, changed or swapped with the next.
size_t slips_between(const std::string& a, const std::string& b) {
  std::vector slips(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& least = slips[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      least = std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1,
                        slips[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        least = std::min(least, slips[i - 2][j - 2] + 1);
    }
  }
  return slips.back().back();
}

}  // namespace

std::string suggestion(const std::string& typed, const std::vector<std::string>& choices) {
  size_t fewest = typed.size() > 5 ? 3 : 2;
  std::string text;
  for (const std::string& choice : choices) {
    const bool is_cut_short = typed.size() > 3 && choice.rfind(typed, 0) == 0;
    const size_t slips = is_cut_short ? 1 : slips_between(typed, choice);
    if (slips >= fewest) continue;
    fewest = slips;
    text = "; did you mean " + choice + "?";
  }
  return text;
}

}  // namespace heddle
