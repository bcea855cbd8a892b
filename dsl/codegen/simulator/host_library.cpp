#include "dsl/codegen/simulator/host_library.h"

#include <dlfcn.h>
#include <fcntl.h>

#include <cerrno>
#include <cstdlib>
#include <iterator>

#include "dsl/codegen/prelude.h"
#include "dsl/support/child_process.h"
#include "runtime/files.h"
#include "runtime/text.h"

namespace heddle::codegen {
namespace {

std::vector<std::string> compiler_command() {
  const char* chosen = std::getenv("CXX");  // NOLINT(concurrency-mt-unsafe): nothing here sets it
  std::istringstream words(cat(
      chosen != nullptr && *chosen != '\0' ? chosen : "c++",
#ifdef __SANITIZE_ADDRESS__
      " -fsanitize=address",
#endif
      // Without optimization, no call site is cloned or merged, so each stands for one instruction.
      " -std=c++17 -O0 -g1 -w -shared -fPIC -fwrapv -fno-strict-aliasing -ffp-contract=off",
      // GCC 12 otherwise takes 0 - float(i) and 0 - fabs(x) for negations, which give -0.
      " -frounding-math"));
  return {std::istream_iterator<std::string>(words), {}};
}

void run(const std::vector<std::string>& command, const std::string& log) {
  const pid_t child = spawn(command, [&](posix_spawn_file_actions_t* actions) {
    posix_spawn_file_actions_addopen(actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  });
  if (child < 0) {
    fail(HEDDLE_ERROR_BUILD, "the sim target needs a C++ compiler, but ", command[0],
         " cannot run: ", std::generic_category().message(errno),
         "; install one, or name it in CXX");
  }
  if (wait_for(child) != 0) {
    fail(HEDDLE_ERROR_INTERNAL, command[0], " refused the generated source:\n",
         rt::read_file(log).substr(0, 4000));
  }
}

}  // namespace

HostLibrary::HostLibrary(const std::string& kernels, const std::vector<std::string>& names) {
  const std::string entries = join(names, ",\n", [](const std::string& name) {
    return cat("    [](heddle::Machine* m, void** a) { heddle::enter(heddle::", name, ", m, a); }");
  });
  const std::string source = folder_ / "kernels.cpp";
  const std::string library = folder_ / "kernels.so";
  rt::write_file(source,
                 {kHostPrelude, kernels, "void (*heddle_entries[])(heddle::Machine*, void**) = {\n",
                  entries, "};\n"});
  std::vector<std::string> command = compiler_command();
  command.insert(command.end(), {source, "-o", library});
  run(command, folder_ / "log");
  handle_ = dlopen(library.c_str(), RTLD_NOW);
  if (handle_ == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps dlerror's text for each thread
    fail(HEDDLE_ERROR_FILE, "cannot load the simulated kernels: ", dlerror());
  }
  entries_ = static_cast<const Entry*>(dlsym(handle_, "heddle_entries"));
}

HostLibrary::~HostLibrary() {
  dlclose(handle_);
}

}  // namespace heddle::codegen
