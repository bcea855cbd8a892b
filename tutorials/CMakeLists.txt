add_executable(heddle_demo demo.cpp)
target_link_libraries(heddle_demo PRIVATE Heddle::dsl)
target_precompile_headers(heddle_demo REUSE_FROM heddle)
