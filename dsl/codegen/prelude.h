#pragma once

namespace heddle::codegen {

/// The files of prelude/, which the build joins: for NVRTC, and for the simulator.
extern const char* const kDevicePrelude;
extern const char* const kHostPrelude;

}  // namespace heddle::codegen
