# Finds the dependencies in .deps/, in Python wheels, or on the system. Halide's and CUDA's own CMake
# packages are not used: one needs CMake 3.28, and the other more of a toolkit than the wheels hold.
include(${PROJECT_SOURCE_DIR}/.deps/paths.cmake OPTIONAL)

# The validator of heddle_find_header, whose `header` and `version` it sees.
function(heddle_has_version result folder)
  file(STRINGS ${folder}/${header} found REGEX "^#define ${version}$")
  if(NOT found)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

function(heddle_find_header variable header version)
  find_path(${variable} ${header} VALIDATOR heddle_has_version ${ARGN})
endfunction()

# Leaves the names of what it lacks in `missing`.
macro(heddle_find_dependencies)
  heddle_find_header(HEDDLE_DLPACK_INCLUDE_DIR dlpack/dlpack.h
    "DLPACK_MINOR_VERSION ([3-9]|[1-9][0-9])" PATH_SUFFIXES tvm_ffi/include)
  heddle_find_header(HEDDLE_CUDA_INCLUDE_DIR cuda.h "CUDA_VERSION (120[1-9]0|13[0-9][0-9][0-9])"
    PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES nvidia/cu13/include include)
  set(needed HEDDLE_DLPACK_INCLUDE_DIR "DLPack 1.3 or later" HEDDLE_CUDA_INCLUDE_DIR "cuda.h of CUDA 12.1 or later")
  if(NOT HEDDLE_RUNTIME_ONLY)
    find_library(HEDDLE_NVRTC NAMES libnvrtc.so.13 libnvrtc.so.12 NAMES_PER_DIR
                 HINTS ${HEDDLE_CUDA_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
    heddle_find_header(HEDDLE_HALIDE_INCLUDE_DIR Halide.h "HALIDE_VERSION_MAJOR 21" PATH_SUFFIXES halide/include)
    find_library(HEDDLE_HALIDE Halide HINTS ${HEDDLE_HALIDE_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
    find_path(HEDDLE_XXHASH_INCLUDE_DIR xxhash.h)
    find_package(nlohmann_json 3.11 QUIET)
    find_package(CLI11 2.1 QUIET)
    list(APPEND needed HEDDLE_NVRTC "NVRTC 12 or 13" HEDDLE_HALIDE_INCLUDE_DIR "Halide 21" HEDDLE_HALIDE "libHalide"
         HEDDLE_XXHASH_INCLUDE_DIR xxHash nlohmann_json_FOUND "nlohmann_json 3.11" CLI11_FOUND "CLI11 2.1")
  endif()
  set(missing)
  while(needed)
    list(POP_FRONT needed variable name)
    if(NOT ${variable})
      list(APPEND missing "${name}")
    endif()
  endwhile()
endmacro()

set(fetched ${PROJECT_BINARY_DIR}/deps)
include(${fetched}/paths.cmake OPTIONAL)
heddle_find_dependencies()
if(missing AND HEDDLE_FETCH_DEPENDENCIES)
  message(STATUS "Heddle: downloading dependencies into ${fetched}")
  find_program(HEDDLE_BOOTSTRAP_PYTHON python3 REQUIRED)
  set(part compiler)
  if(HEDDLE_RUNTIME_ONLY)
    set(part runtime)
  endif()
  execute_process(COMMAND ${HEDDLE_BOOTSTRAP_PYTHON} ${CMAKE_CURRENT_LIST_DIR}/bootstrap.py ${part} --into ${fetched}
                  COMMAND_ERROR_IS_FATAL ANY)
  include(${fetched}/paths.cmake)
  # They may have come from another toolkit than the download's.
  unset(HEDDLE_CUDA_INCLUDE_DIR CACHE)
  unset(HEDDLE_NVRTC CACHE)
  heddle_find_dependencies()
endif()
if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "Heddle cannot find ${missing}. Name their folders in CMAKE_PREFIX_PATH, or turn on HEDDLE_FETCH_DEPENDENCIES.")
endif()

find_package(Threads REQUIRED)
if(NOT HEDDLE_RUNTIME_ONLY)
  add_library(Heddle::halide SHARED IMPORTED GLOBAL)
  set_target_properties(Heddle::halide PROPERTIES
    IMPORTED_LOCATION ${HEDDLE_HALIDE} INTERFACE_INCLUDE_DIRECTORIES ${HEDDLE_HALIDE_INCLUDE_DIR})
endif()
