#pragma once

#include <future>
#include <map>

#include "runtime/plan.h"

namespace heddle::codegen {

/// Compiles a module's kernels in the background, each by itself. So variants share the kernels
/// that they have in common, and all cores take part.
class KernelCompiler {
 public:
  KernelCompiler(int arch, std::vector<int> cubins) : arch_(arch), cubins_(std::move(cubins)) {}

  /// `print` gives the kernel's source under a symbol. Returns its position among the codes.
  uint32_t add(const std::string& symbol,
               const std::function<std::string(const std::string&)>& print);
  std::vector<rt::Code> finish();

 private:
  int arch_;
  std::vector<int> cubins_;
  std::map<std::string, uint32_t> known_;
  std::vector<std::future<rt::Code>> codes_;
};

/// Kernels, as one source file that follows the prelude.
std::string in_namespace(const std::string& kernels);

}  // namespace heddle::codegen
