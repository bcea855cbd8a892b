#pragma once

#include <heddle/module.h>

#include <map>
#include <tuple>

namespace heddle::codegen {

/// Puts the accesses of a block's threads together into the requests that its warps would make.
class AccessCounter {
 public:
  /// `site` names the instruction. `bytes` is 0 for a lane that is masked off.
  void note(int thread, const void* site, bool is_shared, uintptr_t address, int bytes);
  /// Adds the requests so far to `grade`, and forgets them.
  void finish_block(Grade& grade);

 private:
  struct Request {
    bool is_shared = false;
    int bytes = 0;
    std::map<int, uintptr_t> addresses;  // by lane
  };

  static int64_t bank_conflicts(const Request& request);

  std::map<std::pair<int, const void*>, int> visits_;              // by thread and site
  std::map<std::tuple<int, const void*, int>, Request> requests_;  // by warp, site and visit
};

}  // namespace heddle::codegen
