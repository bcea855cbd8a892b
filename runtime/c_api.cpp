#include <heddle/runtime.h>

#include <array>
#include <cstdio>
#include <memory>

#include "runtime/bundle.h"
#include "runtime/cuda_module.h"
#include "runtime/memory.h"
#include "runtime/text.h"

struct heddle_module : heddle::rt::CudaModule {
  using CudaModule::CudaModule;
};

namespace {

using namespace heddle;

// A fixed buffer, so that reporting an error cannot itself fail.
thread_local std::array<char, 4608> last_error{};

template <typename Body>
heddle_result guarded(const Body& body) noexcept {
  try {
    body();
    return HEDDLE_OK;
  } catch (const std::exception& exception) {
    std::snprintf(last_error.data(), last_error.size(), "%s", exception.what());
    const auto* error = dynamic_cast<const Error*>(&exception);
    return error != nullptr ? error->code() : HEDDLE_ERROR_INTERNAL;
  }
}

template <typename T>
T& given(T* pointer, const char* name) {
  if (pointer == nullptr) fail(HEDDLE_ERROR_ARGUMENT, name, " is null");
  return *pointer;
}

const rt::Plan& plan_of(const heddle_module* module) {
  return given(module, "module").plan();
}

std::unique_ptr<heddle_module> loaded(const void* bytes, size_t size) {
  const std::string_view view(&given(static_cast<const char*>(bytes), "bytes"), size);
  return std::make_unique<heddle_module>(rt::decode_bundle(view, "the bundle"));
}

}  // namespace

const char* heddle_version(void) {
  return HEDDLE_VERSION;
}

const char* heddle_last_error(void) {
  return last_error.data();
}

heddle_result heddle_load(const void* bytes, size_t size, heddle_module** module) {
  return guarded([&] {
    given(module, "module") = nullptr;
    *module = loaded(bytes, size).release();
  });
}

heddle_result heddle_load_once(const void* bytes, size_t size, heddle_module** module) {
  return guarded([&] {
    if (__atomic_load_n(&given(module, "module"), __ATOMIC_ACQUIRE) != nullptr) return;
    static std::mutex loading;
    const std::scoped_lock lock(loading);
    if (*module == nullptr)
      __atomic_store_n(module, loaded(bytes, size).release(), __ATOMIC_RELEASE);
  });
}

heddle_result heddle_load_file(const char* path, heddle_module** module) {
  return guarded([&] {
    given(module, "module") = nullptr;
    *module = new heddle_module(rt::read_bundle(&given(path, "path")));
  });
}

void heddle_free(heddle_module* module) {
  delete module;
}

heddle_result heddle_preload(const heddle_module* module, int device) {
  return guarded([&] { given(module, "module").preload(device); });
}

heddle_result heddle_parameter_count(const heddle_module* module, size_t* count) {
  return guarded([&] { given(count, "count") = plan_of(module).parameters.size(); });
}

heddle_result heddle_parameter_at(const heddle_module* module, size_t index,
                                  heddle_parameter* parameter) {
  return guarded([&] {
    const rt::Plan& plan = plan_of(module);
    if (index >= plan.parameters.size()) {
      fail(HEDDLE_ERROR_ARGUMENT, plan.name, " has no parameter ", index);
    }
    given(parameter, "parameter") = plan.parameters[index].view();
  });
}

heddle_result heddle_output_shape(const heddle_module* module, const heddle_arg* args, size_t count,
                                  size_t index, int64_t* shape, int64_t* strides) {
  return guarded(
      [&] { rt::Call(plan_of(module), args, count).output_shape(index, shape, strides); });
}

heddle_result heddle_workspace_size(const heddle_module* module, const heddle_arg* args,
                                    size_t count, size_t* bytes) {
  return guarded(
      [&] { given(bytes, "bytes") = rt::Call(plan_of(module), args, count).workspace_bytes(); });
}

heddle_result heddle_needs_status(const heddle_module* module, int* needed) {
  return guarded([&] { given(needed, "needed") = plan_of(module).faults.empty() ? 0 : 1; });
}

heddle_result heddle_call(const heddle_module* module, const heddle_arg* args, size_t count,
                          void* workspace, size_t workspace_bytes, heddle_status* status,
                          void* stream) {
  return guarded([&] {
    given(module, "module")
        .call(args, count, {workspace, workspace_bytes, status}, static_cast<CUstream>(stream));
  });
}

heddle_result heddle_check_status(const heddle_module* module, const heddle_status* status) {
  return guarded([&] { rt::check_status(plan_of(module), given(status, "status")); });
}

heddle_result heddle_allocate(DLDevice place, size_t bytes, void** memory) {
  return guarded([&] {
    given(memory, "memory") = nullptr;
    *memory = rt::allocate(place, bytes);
  });
}

heddle_result heddle_deallocate(DLDevice place, void* memory) {
  return guarded([&] { rt::deallocate(place, memory); });
}

heddle_result heddle_copy(int device, void* to, const void* from, size_t bytes) {
  return guarded([&] {
    if (bytes == 0) return;
    rt::copy(device, &given(static_cast<char*>(to), "to"),
             &given(static_cast<const char*>(from), "from"), bytes);
  });
}

heddle_result heddle_synchronize(int device) {
  return guarded([&] { rt::synchronize(device); });
}
