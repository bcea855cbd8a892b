// Where a command's results go.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace heddle::cli {

/// To standard output if `path` is "-" or empty.
void write_output(const std::string& path, const std::vector<std::string_view>& pieces);

/// Throws if anything that was printed could not be written.
void flush_standard_output();

/// Whether writing to `output` would replace `input`, under any of its names.
bool overwrites(const std::string& output, const std::string& input);
void refuse_to_overwrite(const std::string& output, const std::vector<std::string>& inputs);

}  // namespace heddle::cli
