// Guard bytes show only stray writes, and no sanitizer sees into the `cpu` target's code.
#pragma once

#include <heddle/array.h>

namespace heddle::test {

/// A copy with the same strides. A read of the memory after its last element is a crash.
class Fenced {
 public:
  explicit Fenced(const Array& array);

  const Array& view() const { return view_; }

 private:
  Array view_;
  std::shared_ptr<void> fence_;  // after the storage, so that it opens before that is freed
};

}  // namespace heddle::test
