add_executable(heddle_bench operators.cpp)
target_link_libraries(heddle_bench PRIVATE Heddle::main)
target_precompile_headers(heddle_bench REUSE_FROM heddle)

add_executable(heddle_build_time build_time.cpp)
target_link_libraries(heddle_build_time PRIVATE heddle)
target_precompile_headers(heddle_build_time REUSE_FROM heddle)
