// swapcontext makes a system call each time, which took most of a simulation. So it only enters a
// new stack, and _longjmp makes every later switch. Fortified, that refuses to change stacks.
#undef _FORTIFY_SOURCE
#include "dsl/codegen/simulator/fiber.h"

#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace heddle::codegen {
namespace {

constexpr int64_t kStackBytes = 1 << 20;  // untouched pages cost nothing
thread_local Fiber* entering = nullptr;

// AddressSanitizer must know which stack it is on.
#ifdef __SANITIZE_ADDRESS__
void start_switch(const void* stack, size_t bytes) {
  __sanitizer_start_switch_fiber(nullptr, stack, bytes);
}
void finish_switch(const void** stack, size_t* bytes) {
  __sanitizer_finish_switch_fiber(nullptr, stack, bytes);
}
#else
void start_switch(const void* /*stack*/, size_t /*bytes*/) {}
void finish_switch(const void** /*stack*/, size_t* /*bytes*/) {}
#endif

}  // namespace

Fiber::Fiber() : stack_(u8, {kStackBytes}) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stack_.data(), 0, kStackBytes};
  makecontext(&context, enter, 0);
  entering = this;
  if (_setjmp(outside_) == 0) {
    start_switch(stack_.data(), kStackBytes);
    setcontext(&context);
  }
  finish_switch(nullptr, nullptr);
}

void Fiber::enter() {
  Fiber* volatile const self = entering;
  const bool is_started = _setjmp(self->top_) != 0;
  self->arrive();
  if (is_started) self->function_(self->argument_);
  self->leave();
}

void Fiber::arrive() {
  finish_switch(&outer_stack_, &outer_bytes_);
}

void Fiber::leave() {
  start_switch(outer_stack_, outer_bytes_);
  _longjmp(outside_, 1);
}

void Fiber::jump_in(std::jmp_buf& place) {
  if (_setjmp(outside_) == 0) {
    start_switch(stack_.data(), kStackBytes);
    _longjmp(place, 1);
  }
  finish_switch(nullptr, nullptr);
}

void Fiber::start(void (*function)(void*), void* argument) {
  function_ = function;
  argument_ = argument;
  jump_in(top_);
}

void Fiber::resume() {
  jump_in(inside_);
}

void Fiber::yield() {
  if (_setjmp(inside_) == 0) leave();
  arrive();
}

}  // namespace heddle::codegen
