# `make fuzz` builds this with Clang, in a tree of its own. Only the readers are built again, with
# coverage and the sanitizers. The rest comes from the library that GCC has built.
set(readers cli/mapped_file.cpp cli/safetensors.cpp dsl/graph/array.cpp dsl/ops/registry/parse.cpp
  runtime/bundle.cpp runtime/call.cpp runtime/evaluator.cpp runtime/files.cpp runtime/link.cpp runtime/plan.cpp runtime/simplify.cpp
  runtime/tensor_view.cpp
  schedules/runner/records.cpp dsl/support/html.cpp schedules/tuner/report.cpp schedules/tuner/time_chart.cpp)
list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/)
set(HEDDLE_FUZZED_LIBRARY "" CACHE FILEPATH "A built libheddle.so, for the fuzzers to link")

add_executable(heddle_fuzz EXCLUDE_FROM_ALL targets.cpp)
target_include_directories(heddle_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/cli/include
  ${PROJECT_SOURCE_DIR}/dsl/include ${PROJECT_SOURCE_DIR}/schedules/include)
target_link_libraries(heddle_fuzz PRIVATE Heddle::halide heddle_runtime_headers nlohmann_json::nlohmann_json)
if(HEDDLE_FUZZED_LIBRARY)
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_sources(heddle_fuzz PRIVATE ${readers})
  target_compile_options(heddle_fuzz PRIVATE ${sanitizers} -gline-tables-only)
  target_link_options(heddle_fuzz PRIVATE ${sanitizers})
  target_link_libraries(heddle_fuzz PRIVATE ${HEDDLE_FUZZED_LIBRARY})
endif()
