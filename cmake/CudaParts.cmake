# Finds cuda.h, NVRTC and ptxas in a CUDA toolkit or in NVIDIA's wheels. FindCUDAToolkit needs more
# of a toolkit than the wheels hold.
set(cuda_roots ENV CUDA_HOME /usr/local/cuda)
find_path(HEDDLE_CUDA_INCLUDE_DIR nvrtc.h PATHS ${cuda_roots} PATH_SUFFIXES include REQUIRED)
cmake_path(GET HEDDLE_CUDA_INCLUDE_DIR PARENT_PATH cuda_root)
find_library(HEDDLE_NVRTC NAMES libnvrtc.so.13 HINTS ${cuda_root} PATH_SUFFIXES lib64 lib REQUIRED)
find_program(HEDDLE_PTXAS ptxas HINTS ${cuda_root} PATH_SUFFIXES bin REQUIRED)

file(STRINGS ${HEDDLE_CUDA_INCLUDE_DIR}/cuda.h cuda_version REGEX "^#define CUDA_VERSION ")
if(NOT cuda_version MATCHES " 13[0-9][0-9][0-9]$")
  message(FATAL_ERROR "Heddle needs CUDA 13, but ${HEDDLE_CUDA_INCLUDE_DIR}/cuda.h has '${cuda_version}'")
endif()
