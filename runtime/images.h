// Which of a kernel's forms, its cubins and its PTX, a GPU and its driver can run.
#pragma once

#include <string_view>

#include "runtime/plan.h"

namespace heddle::rt {

/// 81 for PTX that says ".version 8.1", and 0 if it says none.
int ptx_version_of(std::string_view ptx);

/// The PTX must say one.
std::string with_ptx_version(std::string ptx, int version);

/// The first CUDA that reads that PTX version, as the driver counts.
int cuda_version_for_ptx(int ptx_version);
/// The newest that this CUDA reads.
int ptx_version_for_cuda(int cuda_version);

/// The best first. Throws, with the versions on both sides, if there is none.
std::vector<const std::string*> usable_images(const Plan& plan, const Code& code, int gpu_arch,
                                              int driver_version);

}  // namespace heddle::rt
