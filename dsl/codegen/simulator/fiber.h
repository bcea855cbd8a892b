#pragma once

#include <heddle/array.h>

#include <csetjmp>

namespace heddle::codegen {

/// A stack on which a function can stop and go on. It belongs to the thread that made it.
class Fiber {
 public:
  Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// These return when the function yields or ends. It must not throw. A function that has not
  /// ended is dropped by the next start, with no destructor run.
  void start(void (*function)(void*), void* argument);
  void resume();
  /// From inside the function.
  void yield();

 private:
  static void enter();
  void jump_in(std::jmp_buf& place);
  void arrive();
  void leave();

  Array stack_;
  std::jmp_buf top_{}, inside_{}, outside_{};
  void (*function_)(void*) = nullptr;
  void* argument_ = nullptr;
  const void* outer_stack_ = nullptr;
  size_t outer_bytes_ = 0;
};

}  // namespace heddle::codegen
