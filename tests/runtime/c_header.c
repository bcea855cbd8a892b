/* The runtime's header, compiled as C99. */
#include <heddle/runtime.h>

heddle_result heddle_test_load_from_c(const char* path) {
  heddle_module* module = NULL;
  const heddle_result result = heddle_load_file(path, &module);
  heddle_free(module);
  return result;
}
