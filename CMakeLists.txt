cmake_minimum_required(VERSION 3.28)
project(Heddle VERSION 0.1.0 LANGUAGES C CXX)

option(HEDDLE_BUILD_TESTS "Build the tests and the benchmark's operators" ${PROJECT_IS_TOP_LEVEL})

# Where `make` has put the dependencies, if it has.
include(${PROJECT_SOURCE_DIR}/.deps/paths.cmake OPTIONAL)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_CXX_COMPILE_OPTIONS_PIE -fPIC)  # so that programs can share the precompiled header
add_compile_options(-Wall -Wextra -Wpedantic)
include_directories(${PROJECT_SOURCE_DIR})

find_package(Threads REQUIRED)
find_package(dlpack REQUIRED)
set(CMAKE_DISABLE_FIND_PACKAGE_Halide_Python ON)  # it would ask for Python's headers
find_package(Halide 21.0.0 EXACT REQUIRED COMPONENTS Halide)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
include(cmake/CudaParts.cmake)

add_subdirectory(runtime)
add_subdirectory(dsl)
add_subdirectory(schedules)
add_subdirectory(cli)
add_subdirectory(tutorials)
if(HEDDLE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()
