file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /main.cpp$)
add_library(heddle_cli STATIC ${sources})
target_link_libraries(heddle_cli PUBLIC heddle
                                 PRIVATE heddle_runtime_objects CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(command_line.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS HEDDLE_VERSION="${PROJECT_VERSION}")
target_precompile_headers(heddle_cli REUSE_FROM heddle)

add_executable(heddle_command main.cpp)
set_target_properties(heddle_command PROPERTIES OUTPUT_NAME heddle)
target_link_libraries(heddle_command PRIVATE heddle_cli)
