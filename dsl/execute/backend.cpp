#include "dsl/execute/backend.h"

#include <algorithm>
#include <cstring>

namespace heddle::execute {

double median_time(const std::function<double()>& measure) {
  constexpr int kWarmUps = 2;
  std::vector<double> times(kWarmUps + 15);
  std::generate(times.begin(), times.end(), measure);
  std::sort(times.begin() + kWarmUps, times.end());
  return times[(times.size() + kWarmUps) / 2];
}

HostScratch::HostScratch(size_t workspace_bytes)
    : workspace_(u8, {static_cast<int64_t>(workspace_bytes)}) {
  // A caller's workspace holds anything, so no kernel may count on zeros.
  std::memset(workspace_.data(), 0xFF, workspace_bytes);
}

}  // namespace heddle::execute
