#include "cli/compile_ticker.h"

#include <unistd.h>

#include <iostream>

#include "dsl/support/progress.h"
#include "runtime/text.h"

namespace heddle::cli {
namespace {

constexpr const char* kClearLine = "\r\033[K";

void tick(const std::string& name, const std::future<void>& end) {
  int seconds = 0;
  while (end.wait_for(std::chrono::seconds(1)) == std::future_status::timeout) {
    const int finished = compile_progress.kernels_finished,
              started = compile_progress.kernels_started;
    std::cerr << cat(kClearLine, "compiling ", name, ": ", ++seconds, " s",
                     started > 0 ? cat(", ", finished, " of ", started, " kernels so far") : "");
  }
  if (seconds > 0) std::cerr << kClearLine;
}

}  // namespace

CompileTicker::CompileTicker(const std::string& name) {
  if (isatty(STDERR_FILENO) != 0)
    thread_ = std::async(std::launch::async, tick, name, ends_.get_future());
}

}  // namespace heddle::cli
