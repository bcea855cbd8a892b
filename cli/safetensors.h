// The safetensors format: a header length, a JSON header, and the tensors' bytes.
#pragma once

#include <heddle/array.h>

#include <map>

#include "cli/mapped_file.h"

namespace heddle::cli {

/// An array with its name for the element type in a file. Types that Heddle cannot compute with,
/// such as F8_E8M0, are held as unsigned integers of their width.
struct StoredArray {
  Array array;
  std::string dtype;

  bool is_opaque() const;
};

std::string dtype_in_file(Type type);

using StoredArrays = std::map<std::string, StoredArray>;

/// A file's contents, in order.
using FileParts = std::vector<MappedFile::Part>;

class TensorFile {
 public:
  /// Reads the header, and checks that the tensors fill the rest. A tensor's type and shape are
  /// checked when it is asked for.
  explicit TensorFile(std::string path);

  bool has(const std::string& name) const { return entries_.count(name) > 0; }
  /// `as_bytes` holds fp8 as u8, like a type that Heddle cannot compute with.
  StoredArray get(const std::string& name, bool as_bytes = false) const;

  /// A file of `tensors`. With `base`, it also has that file's metadata and other tensors.
  static FileParts encode(const StoredArrays& tensors, const TensorFile* base = nullptr);

 private:
  struct Entry {
    std::string dtype;
    Array::Sizes shape;
    uint64_t first = 0, last = 0;
  };

  template <typename... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const;
  void read_header(std::string_view header);
  void check_offsets() const;

  MappedFile file_;
  std::string metadata_;  // as JSON
  size_t data_start_ = 0;
  std::map<std::string, Entry> entries_;
};

}  // namespace heddle::cli
