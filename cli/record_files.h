// Files of tuning records, as the commands take them.
#pragma once

#include <heddle/records.h>

namespace heddle::cli {

/// Reports the lines that it skips, and refuses a file of another kind.
Records load_records(const std::vector<std::string>& paths);

/// Those of a file that is to be appended to, and so may be missing. It reports nothing.
Records earlier_records(const std::string& path);

void refuse_to_overwrite_records(const std::string& output);

void report_problems(const Records& records);

}  // namespace heddle::cli
