#include "runtime/python/device_array.h"

#include <optional>
#include <tuple>

namespace heddle::python {
namespace {

struct Memory {
  static constexpr const char* kName = "heddle.memory";

  DLDevice place;
  std::shared_ptr<Allocation> allocation;
};

// A consumer may free it on any thread, so it holds nothing of Python's.
struct Exported {
  std::shared_ptr<Allocation> allocation;
  std::vector<int64_t> shape, strides;
  std::optional<DLManagedTensor> managed;
};

// A consumer renames the capsule when it takes over.
void free_unless_taken(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor") == 0) return;
  auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
  managed->deleter(managed);
}

}  // namespace

Owned allocate(PyObject* const* args) {
  const DLDevice place{static_cast<DLDeviceType>(integer_of(args[0])),
                       static_cast<int>(integer_of(args[1]))};
  const int64_t bytes = integer_of(args[2]);
  const auto allocation = [&] {
    const WithoutTheGil released;
    return std::make_shared<Allocation>(bytes, place);
  }();
  const Owned owner = capsule_of(std::make_unique<Memory>(Memory{place, allocation}));
  return owned(Py_BuildValue("ON", owner.get(), PyLong_FromVoidPtr(allocation->get())));
}

Owned export_memory(PyObject* const* args) {
  const Memory& memory = inside<Memory>(args[0]);
  const std::vector<int64_t> dtype = integers_of(args[1]);
  auto exported = std::make_unique<Exported>(
      Exported{memory.allocation, integers_of(args[2]), integers_of(args[3]), {}});
  exported->managed =
      DLManagedTensor{{memory.allocation->get(),
                       memory.place,
                       static_cast<int32_t>(exported->shape.size()),
                       {static_cast<uint8_t>(dtype.at(0)), static_cast<uint8_t>(dtype.at(1)), 1},
                       exported->shape.data(),
                       exported->strides.data(),
                       0},
                      exported.get(),
                      [](DLManagedTensor* self) {
                        delete_without_the_gil(static_cast<Exported*>(self->manager_ctx));
                      }};
  Owned capsule = owned(PyCapsule_New(&*exported->managed, "dltensor", free_unless_taken));
  std::ignore = exported.release();  // the capsule has it
  return capsule;
}

}  // namespace heddle::python
