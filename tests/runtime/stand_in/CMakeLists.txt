# A program of its own: with the stand-in loaded, every other test would take it for a GPU.
add_library(heddle_stand_in_driver SHARED driver.cpp)
target_include_directories(heddle_stand_in_driver SYSTEM PUBLIC ${HEDDLE_CUDA_INCLUDE_DIR})
target_link_libraries(heddle_stand_in_driver PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(heddle_stand_in_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(heddle_driver_tests driver_test.cpp)
target_link_libraries(heddle_driver_tests PRIVATE heddle_runtime_objects heddle_stand_in_driver GTest::gmock_main)
target_compile_definitions(heddle_driver_tests PRIVATE HEDDLE_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
set_target_properties(heddle_driver_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
gtest_discover_tests(heddle_driver_tests DISCOVERY_MODE PRE_TEST)
