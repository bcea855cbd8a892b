#include "schedules/tuner/nests.h"

#include "dsl/support/hash.h"
#include "runtime/text.h"

namespace heddle::tuner {
namespace {

// "    for y.i0_i in 256  [thread_x]" gives "2 256 thread_x\n", and any other line nothing.
std::string outline_of(const std::string& line) {
  const size_t indent = line.find_first_not_of(' ');
  const size_t in = line.find(" in ");
  if (in == std::string::npos || line.compare(indent, 4, "for ") != 0) return "";
  const size_t first = in + 4;
  const size_t end = line.find("  [", first);
  const std::string extent = line.substr(first, end - first);
  const bool is_number = extent.find_first_not_of("0123456789") == std::string::npos;
  const std::string binding =
      end == std::string::npos ? "serial" : line.substr(end + 3, line.find(']', end) - end - 3);
  return cat(indent / 2, " ", is_number ? extent : "?", " ", binding, "\n");
}

}  // namespace

std::vector<std::string> nest_hashes(const std::string& loops) {
  std::vector<std::string> kernels;
  std::istringstream lines(loops);
  for (std::string line; std::getline(lines, line);) {
    if (line.rfind("kernel ", 0) == 0) {
      kernels.emplace_back();
    } else if (!kernels.empty()) {
      kernels.back() += outline_of(line);
    }
  }
  for (std::string& outline : kernels) outline = short_hash(outline);
  return kernels;
}

}  // namespace heddle::tuner
