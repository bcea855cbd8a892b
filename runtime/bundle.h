// A plan and its PTX as one versioned, checksummed file. docs/runtime.md describes the format.
#pragma once

#include <string>
#include <string_view>

#include "runtime/plan.h"

namespace heddle::rt {

/// The newest format. A plan is written in the oldest that can hold it, so that older runtimes load
/// it.
constexpr uint32_t kBundleVersion = 2;

std::string encode_bundle(const Plan& plan);

/// `source` names the bytes in errors.
Plan decode_bundle(std::string_view bytes, const std::string& source);
Plan read_bundle(const std::string& path);

uint32_t crc32(std::string_view bytes);

}  // namespace heddle::rt
