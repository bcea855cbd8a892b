#pragma once

#include <cstdlib>
#include <filesystem>

#include "runtime/text.h"

namespace heddle {

/// A folder that is removed with this object.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::string& prefix = "heddle") {
    std::error_code ignored;
    path_ = std::filesystem::temp_directory_path(ignored) / (prefix + "-XXXXXX");
    if (mkdtemp(path_.data()) == nullptr)
      fail(HEDDLE_ERROR_FILE, "cannot create ", path_, ": ",
           std::generic_category().message(errno));
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace heddle
