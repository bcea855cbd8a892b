add_executable(heddle_bench operators.cpp)
target_link_libraries(heddle_bench PRIVATE Heddle::main)
target_precompile_headers(heddle_bench REUSE_FROM heddle)

add_executable(heddle_build_time build_time.cpp)
target_link_libraries(heddle_build_time PRIVATE heddle)
target_precompile_headers(heddle_build_time REUSE_FROM heddle)

add_executable(heddle_call_cost call_cost.cpp)
target_link_libraries(heddle_call_cost PRIVATE heddle_runtime_objects)

add_executable(heddle_production production/write_bundles.cpp)
target_link_libraries(heddle_production PRIVATE heddle)
target_precompile_headers(heddle_production REUSE_FROM heddle)

add_library(heddle_cpu_calls MODULE EXCLUDE_FROM_ALL cpu/calls.cpp operators.cpp
                                                     ${PROJECT_SOURCE_DIR}/cli/operators.cpp)
target_include_directories(heddle_cpu_calls PRIVATE ${PROJECT_SOURCE_DIR}/cli/include)
target_link_libraries(heddle_cpu_calls PRIVATE heddle)
target_precompile_headers(heddle_cpu_calls REUSE_FROM heddle)
