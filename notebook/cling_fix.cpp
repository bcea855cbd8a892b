// xeus-cling 0.15 crashes on a cell of declarations that holds a lambda, and so on
// `Tensor y = compute(...);`. One more statement in the cell avoids that. The kernel preloads this
// library, which adds an empty one on the cell's way into cling.
#include <dlfcn.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>
#include <regex>
#include <string>

namespace cling {

class Transaction;
class Value;

class Interpreter {
 public:
  int process(const std::string& input, Value* value, Transaction** transaction, bool is_silent);
};

int Interpreter::process(const std::string& input, Value* value, Transaction** transaction,
                         bool is_silent) {
  using Process = int(Interpreter*, const std::string&, Value*, Transaction**, bool);
  static auto* const original = reinterpret_cast<Process*>(
      dlsym(RTLD_NEXT,
            "_ZN5cling11Interpreter7processERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
            "PNS_5ValueEPPNS_11TransactionEb"));
  // Not after a last expression, which the cell is to show.
  static const std::regex last_statement(R"(;\s*(//.*(\n\s*|$))*$)");
  const bool ends_with_a_statement = std::regex_search(input, last_statement);
  return original(this, ends_with_a_statement ? input + "\n;" : input, value, transaction,
                  is_silent);
}

}  // namespace cling

// The programs that cells start have no use for it.
__attribute__((constructor)) static void stop_preloading() {
  unsetenv("LD_PRELOAD");  // NOLINT(concurrency-mt-unsafe): no thread has started yet
}

// xeus-cling would outlive a kernel.py that is killed.
__attribute__((constructor)) static void end_with_the_parent() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}
