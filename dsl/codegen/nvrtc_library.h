// NVRTC's functions: those of the library that the environment variable HEDDLE_NVRTC names, else of
// one that the process has loaded, else of one that pip or the system has installed.
#pragma once

#include <nvrtc.h>

namespace heddle::codegen {

#define HEDDLE_NVRTC_FUNCTIONS(X) \
  X(nvrtcCompileProgram)          \
  X(nvrtcCreateProgram)           \
  X(nvrtcDestroyProgram)          \
  X(nvrtcGetCUBIN)                \
  X(nvrtcGetCUBINSize)            \
  X(nvrtcGetErrorString)          \
  X(nvrtcGetNumSupportedArchs)    \
  X(nvrtcGetPTX)                  \
  X(nvrtcGetPTXSize)              \
  X(nvrtcGetProgramLog)           \
  X(nvrtcGetProgramLogSize)       \
  X(nvrtcGetSupportedArchs)       \
  X(nvrtcVersion)

struct NvrtcLibrary {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declared name
#define HEDDLE_DECLARE(name) decltype(&::name) name = nullptr;
  HEDDLE_NVRTC_FUNCTIONS(HEDDLE_DECLARE)
#undef HEDDLE_DECLARE

  int version = 0;  // as the driver counts

  void check(nvrtcResult result) const;
};

/// Throws, with the cause, if it cannot be opened or is too old.
const NvrtcLibrary& nvrtc();

}  // namespace heddle::codegen
