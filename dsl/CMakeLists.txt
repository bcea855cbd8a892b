# Kernels are compiled at run time, so the library holds their prelude as text.
foreach(file types.cuh machine.h device.cuh host.cuh arithmetic.cuh fp8.cuh memory.cuh
             atomics.cuh threads.cuh blocks.cuh sort.cuh sort_buckets.cuh sort_few.cuh bin_sums.cuh
             bitonic.cuh)
  cmake_path(GET file STEM name)
  file(READ codegen/prelude/${file} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS codegen/prelude/${file})
endforeach()
configure_file(codegen/prelude.cpp.in prelude.cpp @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /dsl/support/half.cpp$)  # it comes with the runner's objects
add_library(heddle SHARED ${sources} ${CMAKE_CURRENT_BINARY_DIR}/prelude.cpp)
add_library(Heddle::dsl ALIAS heddle)
target_include_directories(heddle PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(heddle PUBLIC Heddle::halide $<BUILD_INTERFACE:heddle_runtime_headers>
                             PRIVATE $<BUILD_INTERFACE:heddle_runtime_objects>)
# NVRTC is opened at run time. A wheel takes the one beside it, and any other build loads its own.
if(NOT SKBUILD)
  target_link_libraries(heddle PRIVATE -Wl,--push-state,--no-as-needed ${HEDDLE_NVRTC} -Wl,--pop-state)
endif()
target_compile_features(heddle PUBLIC cxx_std_17)
set_source_files_properties(support/hash.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "-idirafter;${HEDDLE_XXHASH_INCLUDE_DIR}")
# These run inside calls on the cpu target.
set_source_files_properties(codegen/cpu/bin_sums.cpp codegen/cpu/sorts.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O3)
target_precompile_headers(heddle PRIVATE <Halide.h>)
set_target_properties(heddle PROPERTIES DEFINE_SYMBOL "" EXPORT_NAME dsl)
