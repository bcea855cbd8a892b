#pragma once

#include <string>
#include <vector>

#include "dsl/codegen/prelude/machine.h"
#include "dsl/support/temporary_folder.h"

namespace heddle::codegen {

/// Generated kernels, compiled by the host compiler ($CXX, else c++) and loaded. The source stays
/// in a temporary folder as long as this lives, so that a debugger can show it.
class HostLibrary {
 public:
  /// Runs one thread of a kernel.
  using Entry = void (*)(Machine* machine, void** arguments);

  HostLibrary(const std::string& kernels, const std::vector<std::string>& names);
  ~HostLibrary();
  HostLibrary(const HostLibrary&) = delete;
  HostLibrary& operator=(const HostLibrary&) = delete;

  Entry entry(size_t index) const { return entries_[index]; }

 private:
  TemporaryFolder folder_{"heddle-sim"};
  void* handle_ = nullptr;
  const Entry* entries_ = nullptr;
};

}  // namespace heddle::codegen
