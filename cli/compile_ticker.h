#pragma once

#include <future>
#include <string>

namespace heddle::cli {

/// While it lives, keeps a line of progress on standard error, if that is a terminal and the
/// compile is long.
class CompileTicker {
 public:
  explicit CompileTicker(const std::string& name);

 private:
  // In this order: the promise breaks when it goes, and the thread is then awaited.
  std::future<void> thread_;
  std::promise<void> ends_;
};

}  // namespace heddle::cli
