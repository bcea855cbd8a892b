find_package(GTest 1.12 CONFIG REQUIRED)
find_program(HEDDLE_PYTHON python3 HINTS ${PROJECT_SOURCE_DIR}/.deps/venv/bin REQUIRED)
find_program(HEDDLE_PTXAS ptxas HINTS ${HEDDLE_CUDA_INCLUDE_DIR}/../bin REQUIRED)
include(GoogleTest)

# One program, since each one linked against Halide costs time.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.c)
list(FILTER sources EXCLUDE REGEX "/tests/(fuzz|runtime/stand_in)/")
add_executable(heddle_tests ${sources} ${PROJECT_SOURCE_DIR}/cli/operators.cpp)
target_include_directories(heddle_tests PRIVATE ${PROJECT_SOURCE_DIR}/cli/include)
target_link_libraries(heddle_tests PRIVATE heddle heddle_runtime_objects GTest::gmock_main)
target_compile_definitions(heddle_tests PRIVATE HEDDLE_PTXAS="${HEDDLE_PTXAS}"
                                                HEDDLE_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
set_source_files_properties(dsl/module/embed_test.cpp PROPERTIES COMPILE_DEFINITIONS HEDDLE_DLPACK_DIR="${HEDDLE_DLPACK_INCLUDE_DIR}")
target_compile_options(heddle_tests PRIVATE -O0 -Wno-dangling-else)  # GoogleTest's macros end in an else
target_precompile_headers(heddle_tests PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:<Halide.h$<ANGLE-R>>" "$<$<COMPILE_LANGUAGE:CXX>:<gmock/gmock.h$<ANGLE-R>>")
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(heddle_tests PRIVATE LINKER:--version-script=${exports})
set_target_properties(heddle_tests PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINK_DEPENDS ${exports})
set(cache HEDDLE_CACHE=${PROJECT_BINARY_DIR}/cache)
function(discover filter is_serial)
  gtest_discover_tests(heddle_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES TEST_FILTER ${filter}
                       PROPERTIES RUN_SERIAL ${is_serial} ENVIRONMENT ${cache}
                                  ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endfunction()
discover(-GpuAlone.* OFF)
discover(GpuAlone.* ON)

add_subdirectory(fuzz)
add_subdirectory(runtime/stand_in)

function(add_python_test name)
  add_test(NAME ${name} COMMAND ${HEDDLE_PYTHON} -B ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/python)
  set_tests_properties(${name} PROPERTIES
    SKIP_RETURN_CODE 77
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;${cache};HEDDLE_VERIFY_IR=1;HEDDLE_BUILD=${PROJECT_BINARY_DIR};HEDDLE_CUDA_INCLUDE_DIR=${HEDDLE_CUDA_INCLUDE_DIR}"
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endfunction()

foreach(target cpu sim cuda)
  add_python_test(EdgeCases/${target} edge_cases.py ${target})
endforeach()
add_python_test(CommandLine -m unittest test_command_line)
add_python_test(TuningCommands -m unittest test_tuning)
add_python_test(PythonBinding -m unittest test_binding)
add_python_test(Files -m unittest test_files)
add_python_test(PythonLanguage -m unittest test_language)
add_python_test(PythonOperators -m unittest test_operators)
add_python_test(PythonSchedules -m unittest test_schedules)
add_python_test(CpuTarget -m unittest test_cpu_target)
add_python_test(PythonOnStandIn -m unittest test_stand_in)
set_property(TEST PythonOnStandIn APPEND PROPERTY ENVIRONMENT_MODIFICATION
             LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}/runtime/stand_in)
add_python_test(Cuda12 cuda12.py --archs 80 90 120 --operators pad masked_scatter)
add_python_test(Package -m unittest test_package)
add_python_test(FromSource -m unittest test_from_source)
add_python_test(Wheel -m unittest test_wheel)
add_python_test(Layers -m unittest test_layers)
add_python_test(Headlines -m unittest test_headlines)
add_python_test(GpuPythonBinding gpu_binding.py)
add_python_test(GpuPythonStreams gpu_streams.py)
add_python_test(GpuGradients gpu_gradients.py)
add_python_test(GpuLargeTensors gpu_large.py)
if(CMAKE_CXX_FLAGS MATCHES "sanitize=address")
  # Python is built without ASan, which must come first, and never frees all that it holds.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so
                  OUTPUT_VARIABLE asan OUTPUT_STRIP_TRAILING_WHITESPACE)
  set_property(TEST CpuTarget PythonBinding PythonLanguage PythonOperators PythonSchedules PythonOnStandIn
               GpuPythonBinding GpuPythonStreams GpuGradients GpuLargeTensors APPEND PROPERTY
               ENVIRONMENT "LD_PRELOAD=${asan} libstdc++.so.6" ASAN_OPTIONS=detect_leaks=0)
endif()
# The longest start first, so that no core waits for them at the end.
set_tests_properties(Package FromSource Wheel Cuda12 CommandLine EdgeCases/sim PROPERTIES COST 100)
set_tests_properties(Wheel PROPERTIES TIMEOUT 3600)  # for when it finds no objects to reuse
