// heddle._compiler: the DSL as plain functions, which the package heddle.dsl gives their classes.
#include "python/extension/values.h"

// NOLINTNEXTLINE(readability-identifier-naming, bugprone-reserved-identifier): Python's name for it
PyMODINIT_FUNC PyInit__compiler() {
  using namespace heddle::python;
  static PyModuleDef definition{
      PyModuleDef_HEAD_INIT, "heddle._compiler", nullptr, -1, {}, {}, {}, {}, {}};
  try {
    Owned module = owned(PyModule_Create(&definition));
    add_hooks(module.get());
    LongWork::wait_for_it_at_exit();
    for (const auto add :
         {add_expressions, add_algebra, add_primitives, add_library, add_schedules, add_modules})
      add(Functions(module.get()));
    return module.release();
  } catch (const Raised&) {
    return nullptr;
  }
}
