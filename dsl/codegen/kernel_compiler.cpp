#include "dsl/codegen/kernel_compiler.h"

#include <condition_variable>
#include <set>
#include <thread>

#include "dsl/codegen/nvrtc.h"
#include "dsl/support/progress.h"

namespace heddle::codegen {
namespace {

// Holds one of the machine's cores while it lives.
class Core {
 public:
  Core() {
    std::unique_lock lock(mutex);
    freed.wait(lock, [] { return taken < std::max(std::thread::hardware_concurrency(), 1U); });
    ++taken;
  }
  ~Core() {
    const std::scoped_lock lock(mutex);
    --taken;
    freed.notify_one();
  }
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;

 private:
  static inline std::mutex mutex;
  static inline std::condition_variable freed;
  static inline unsigned taken = 0;
};

rt::Code compiled(const std::string& symbol, const std::string& source, int arch,
                  const std::vector<int>& cubins) {
  const Core core;
  rt::Code code{symbol, ""};
  std::set<int> done;
  for (const int each : cubins) {
    if (!done.insert(each).second) continue;
    const Assembled assembled = assemble(source, each);
    if (!assembled.cubin.empty())
      code.cubins.push_back({static_cast<uint32_t>(each), assembled.cubin});
    if (each == arch) code.ptx = assembled.ptx;
  }
  if (code.ptx.empty()) code.ptx = compile_to_ptx(source, arch);
  ++compile_progress.kernels_finished;
  return code;
}

}  // namespace

std::string in_namespace(const std::string& kernels) {
  return "namespace heddle {\n" + kernels + "\n}  // namespace heddle\n";
}

uint32_t KernelCompiler::add(const std::string& symbol,
                             const std::function<std::string(const std::string&)>& print) {
  const auto [at, is_new] = known_.try_emplace(print(""), codes_.size());
  if (!is_new) return at->second;
  ++compile_progress.kernels_started;
  codes_.push_back(std::async(std::launch::async, compiled, symbol, in_namespace(print(symbol)),
                              arch_, cubins_));
  return at->second;
}

std::vector<rt::Code> KernelCompiler::finish() {
  std::vector<rt::Code> all;
  all.reserve(codes_.size());
  for (std::future<rt::Code>& code : codes_) all.push_back(code.get());
  return all;
}

}  // namespace heddle::codegen
