#pragma once

namespace heddle::cli {

/// The whole `heddle` command. Returns its exit status.
int run_command_line(int argc, char** argv);

}  // namespace heddle::cli
