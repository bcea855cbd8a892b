/* Heddle's runtime: loads a bundle and launches its kernels on DLTensors. Valid C99.
 *
 * It needs only the NVIDIA driver, which it opens on the first call. Functions return HEDDLE_OK or
 * an error code, whose message heddle_last_error() gives. Many threads may share one module.
 * They work in the current context if it is on their device, and else in that device's primary one.
 */
#ifndef HEDDLE_RUNTIME_H
#define HEDDLE_RUNTIME_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HEDDLE_API __attribute__((visibility("default")))
#define HEDDLE_MAX_RANK 8

typedef enum {
  HEDDLE_OK = 0,
  HEDDLE_ERROR_ARGUMENT = 1, /* a tensor, scalar or workspace was refused; nothing was launched */
  HEDDLE_ERROR_FILE = 2,     /* a file is unreadable, damaged or of a newer format */
  HEDDLE_ERROR_DRIVER = 3,   /* no driver, no suitable GPU, or a driver call failed */
  HEDDLE_ERROR_DATA = 4,     /* a kernel found a fault in the data */
  HEDDLE_ERROR_BUILD = 5,    /* an operator or schedule was refused (C++ API only) */
  HEDDLE_ERROR_INTERNAL = 6
} heddle_result;

typedef enum {
  HEDDLE_INPUT = 0,
  HEDDLE_OUTPUT = 1,
  HEDDLE_IN_PLACE = 2,
  HEDDLE_SCALAR = 3
} heddle_role;

/* One entry of a module's signature. The strings live as long as the module. */
typedef struct {
  const char* name;
  const char* type_text; /* such as "bf16[n,64]" */
  int32_t role;          /* a heddle_role */
  int32_t rank;
  DLDataType dtype;
} heddle_parameter;

typedef enum { HEDDLE_ARG_TENSOR = 0, HEDDLE_ARG_INT = 1, HEDDLE_ARG_FLOAT = 2 } heddle_arg_kind;

/* One argument of a call. A scalar that shapes nothing may be a one-element device tensor, which
 * the kernels read when they run. */
typedef struct {
  int32_t kind; /* a heddle_arg_kind */
  union {
    const DLTensor* tensor;
    int64_t integer;
    double real;
  } value;
} heddle_arg;

/* Keeps the first fault that kernels find in the data. The caller owns it, places it where the GPU
 * can write (device or pinned host memory), and zeroes it before use and after reading it. */
typedef struct {
  uint32_t fault; /* 0 while there is none */
  uint32_t reserved;
  int64_t details[3];
} heddle_status;

typedef struct heddle_module heddle_module;

/* Such as "0.1.0". */
HEDDLE_API const char* heddle_version(void);

/* The message of this thread's last error. */
HEDDLE_API const char* heddle_last_error(void);

/* Loading copies the bytes and does not touch the GPU. A bundle is executable code: trust it. */
HEDDLE_API heddle_result heddle_load(const void* bytes, size_t size, heddle_module** module);
HEDDLE_API heddle_result heddle_load_file(const char* path, heddle_module** module);
/* Loads into `*module` unless that is set. Many threads may do so at once. */
HEDDLE_API heddle_result heddle_load_once(const void* bytes, size_t size, heddle_module** module);
/* No call of the module, and no graph that captured one, may run afterwards. It may wait for the
 * GPU. */
HEDDLE_API void heddle_free(heddle_module* module);

/* Loads every kernel that `device` can run, and fails if it cannot run the module. Without this,
 * each is loaded by the first call that needs it. Loading may wait for the GPU. */
HEDDLE_API heddle_result heddle_preload(const heddle_module* module, int device);

HEDDLE_API heddle_result heddle_parameter_count(const heddle_module* module, size_t* count);
HEDDLE_API heddle_result heddle_parameter_at(const heddle_module* module, size_t index,
                                             heddle_parameter* parameter);

/* The queries take a call's arguments but ignore its outputs and every data pointer.
 * `shape` and `strides` each receive `rank` values; the strides are those that run fastest. */
HEDDLE_API heddle_result heddle_output_shape(const heddle_module* module, const heddle_arg* args,
                                             size_t count, size_t index, int64_t* shape,
                                             int64_t* strides);
HEDDLE_API heddle_result heddle_workspace_size(const heddle_module* module, const heddle_arg* args,
                                               size_t count, size_t* bytes);

/* Whether calls can report faults in the data, and so need a status block. */
HEDDLE_API heddle_result heddle_needs_status(const heddle_module* module, int* needed);

/* Queues the kernels on `stream` (a CUstream or cudaStream_t). Once they are loaded, it neither
 * allocates nor waits. It can be captured in a CUDA graph. `workspace` is aligned to 16 bytes; it
 * and `status` may be null when the module needs none. */
HEDDLE_API heddle_result heddle_call(const heddle_module* module, const heddle_arg* args,
                                     size_t count, void* workspace, size_t workspace_bytes,
                                     heddle_status* status, void* stream);

/* Turns a status block that the host can read into HEDDLE_OK or HEDDLE_ERROR_DATA. */
HEDDLE_API heddle_result heddle_check_status(const heddle_module* module,
                                             const heddle_status* status);

/* Memory, for programs that use no CUDA library of their own. */

/* Zeroed memory on a GPU (kDLCUDA), or pinned host memory (kDLCUDAHost) such as a status block. */
HEDDLE_API heddle_result heddle_allocate(DLDevice place, size_t bytes, void** memory);
HEDDLE_API heddle_result heddle_deallocate(DLDevice place, void* memory);
/* Copies in any direction, after all queued work, and waits. */
HEDDLE_API heddle_result heddle_copy(int device, void* to, const void* from, size_t bytes);
/* Waits for the work of every stream. */
HEDDLE_API heddle_result heddle_synchronize(int device);

#ifdef __cplusplus
}
#endif

#endif /* HEDDLE_RUNTIME_H */
