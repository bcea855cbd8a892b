#pragma once

#include <map>
#include <string>

namespace heddle::codegen {

/// As the driver counts: 13000 for 13.0.
int nvrtc_version();

/// Throws unless NVRTC can compile for sm_`arch`, and Heddle's kernels can run on it.
void check_arch(int arch);

/// The newest architecture that NVRTC knows whose PTX runs on sm_`arch`, which is 80 or more.
int newest_arch_for(int arch);

/// `kernels` follow the prelude. The PTX asks for the oldest version that its architecture allows.
std::string compile_to_ptx(const std::string& kernels, int arch);
/// There is no cubin if the PTX had to be mended for ptxas.
struct Assembled {
  std::string ptx, cubin;
};
Assembled assemble(const std::string& kernels, int arch);

struct Resources {
  int registers = 0, spilled_bytes = 0;
};
/// What ptxas reports for each kernel, by name.
std::map<std::string, Resources> measure_resources(const std::string& kernels, int arch);

}  // namespace heddle::codegen
