#pragma once

#include <heddle/tensor.h>

#include <cstdint>

namespace heddle {

/// Values in host memory, for Module::run. Copies and views share their storage.
class Array {
 public:
  using Sizes = std::vector<int64_t>;

  /// Dense in `layout`, and zero.
  Array(Type type, const Sizes& shape, const Layout& layout = {});
  /// `values` are in row-major order, and are rounded to nearest even.
  static Array of(Type type, const Sizes& shape, const std::vector<double>& values);

  /// Other elements of the same storage. `strides` and `offset` count elements.
  Array view(const Sizes& shape, const Sizes& strides, int64_t offset = 0) const;
  /// A dense copy.
  Array copy(const Layout& layout = {}) const;

  Type type() const { return type_; }
  const Sizes& shape() const { return shape_; }
  const Sizes& strides() const { return strides_; }
  int64_t count() const;
  /// The address of the element whose coordinates are all 0.
  void* data() const;

  /// `position` counts elements in row-major order, whatever the strides.
  void* address(int64_t position) const;
  double get(int64_t position) const;
  void set(int64_t position, double value) const;
  std::vector<double> values() const;

  /// Valid while this object lives and is not assigned to.
  DLTensor dl_tensor() const;

 private:
  Type type_;
  Sizes shape_, strides_;
  std::shared_ptr<unsigned char> storage_;
  int64_t capacity_ = 0, offset_ = 0;
};

}  // namespace heddle
