#include "dsl/codegen/simulator/access_counter.h"

#include <algorithm>
#include <set>

namespace heddle::codegen {
namespace {

constexpr int kLanes = 32;
constexpr int kSectorBytes = 32;
constexpr int kBanks = 32;
constexpr int kBankBytes = 4;

}  // namespace

void AccessCounter::note(int thread, const void* site, bool is_shared, uintptr_t address,
                         int bytes) {
  Request& request = requests_[{thread / kLanes, site, visits_[{thread, site}]++}];
  if (bytes == 0) return;
  request.is_shared = is_shared;
  request.bytes = bytes;
  request.addresses[thread % kLanes] = address;
}

// Shared memory serves 128 bytes a pass, so wide accesses go a half or a quarter of the warp at a
// time. Within each part, a bank serves one word a pass.
int64_t AccessCounter::bank_conflicts(const Request& request) {
  const int lanes_per_part = kBanks * kBankBytes / std::max(request.bytes, kBankBytes);
  std::map<std::pair<int, uintptr_t>, std::set<uintptr_t>> words;  // by part and bank
  std::map<int, size_t> passes;
  for (const auto& [lane, address] : request.addresses) {
    for (uintptr_t word = address / kBankBytes; word * kBankBytes < address + request.bytes;
         ++word) {
      std::set<uintptr_t>& in_bank = words[{lane / lanes_per_part, word % kBanks}];
      in_bank.insert(word);
      passes[lane / lanes_per_part] = std::max(passes[lane / lanes_per_part], in_bank.size());
    }
  }
  int64_t extra = 0;
  for (const auto& [part, count] : passes) extra += static_cast<int64_t>(count) - 1;
  return extra;
}

void AccessCounter::finish_block(Grade& grade) {
  for (const auto& [key, request] : requests_) {
    grade.lanes += kLanes;
    grade.idle_lanes += kLanes - static_cast<int64_t>(request.addresses.size());
    if (request.is_shared) {
      ++grade.shared_requests;
      grade.bank_conflicts += bank_conflicts(request);
      continue;
    }
    std::set<uintptr_t> addresses;
    std::set<uintptr_t> sectors;
    for (const auto& [lane, address] : request.addresses) {
      addresses.insert(address);
      sectors.insert(address / kSectorBytes);
    }
    grade.bytes_needed += static_cast<int64_t>(addresses.size()) * request.bytes;
    grade.sectors_touched += static_cast<int64_t>(sectors.size());
  }
  visits_.clear();
  requests_.clear();
}

}  // namespace heddle::codegen
