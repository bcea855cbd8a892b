#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace heddle::cli {

/// A file that is mapped a part at a time, so that the rest takes neither memory nor addresses. A
/// pipe cannot be mapped, and is read.
class MappedFile {
 public:
  struct Part {
    std::string_view bytes;
    std::shared_ptr<const void> owner;
  };

  explicit MappedFile(std::string path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  const std::string& path() const { return path_; }
  size_t size() const { return size_; }
  /// The range must lie in the file.
  Part part(size_t first, size_t count) const;

 private:
  std::string path_;
  size_t size_ = 0;
  int descriptor_ = -1;
  std::shared_ptr<const std::string> piped_;
};

}  // namespace heddle::cli
