# The runner and the records need no Halide, so that a machine with only the driver can measure.
add_library(heddle_runner_objects OBJECT runner/expected.cpp runner/job.cpp runner/records.cpp runner/runner.cpp
            ${PROJECT_SOURCE_DIR}/dsl/support/half.cpp ${PROJECT_SOURCE_DIR}/runtime/measure.cpp)
target_include_directories(heddle_runner_objects PUBLIC include)
target_link_libraries(heddle_runner_objects PUBLIC heddle_runtime_objects PRIVATE nlohmann_json::nlohmann_json)

add_executable(heddle_runner runner/main.cpp runner/worker.cpp)
target_link_libraries(heddle_runner PRIVATE heddle_runner_objects heddle_runtime_objects)
set_target_properties(heddle_runner PROPERTIES EXPORT_NAME runner)

file(READ tuner/sm_90.jsonl shipped)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tuner/sm_90.jsonl)
configure_file(tuner/shipped.cpp.in shipped.cpp @ONLY)

# One library with dsl/, so that a notebook or an app loads only that.
file(GLOB sources CONFIGURE_DEPENDS *.cpp default/*.cpp tuner/*.cpp)
target_sources(heddle PRIVATE ${sources} ${CMAKE_CURRENT_BINARY_DIR}/shipped.cpp $<TARGET_OBJECTS:heddle_runner_objects>)
target_include_directories(heddle PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
add_dependencies(heddle heddle_runner)
