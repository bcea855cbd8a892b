# The extensions use Python's stable ABI, so the headers of any version from 3.10 on will do.
find_path(HEDDLE_PYTHON_INCLUDE_DIR Python.h HINTS ${Python_INCLUDE_DIR} ${HEDDLE_PYTHON_HEADERS} REQUIRED)
cmake_path(GET HEDDLE_PYTHON_INCLUDE_DIR PARENT_PATH above)  # Debian's pyconfig.h includes from there
set(package ${PROJECT_BINARY_DIR}/python/heddle)

function(add_extension target name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(${target} MODULE ${sources})
  target_include_directories(${target} SYSTEM PRIVATE ${HEDDLE_PYTHON_INCLUDE_DIR} ${above})
  file(CONFIGURE OUTPUT ${name}.map CONTENT "{ global: PyInit_${name}; local: *; };\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package})
  install(TARGETS ${target} DESTINATION heddle COMPONENT python EXCLUDE_FROM_ALL)
endfunction()

add_extension(heddle_python _native runtime/python)
target_link_libraries(heddle_python PRIVATE heddle_runtime_objects)
target_compile_options(heddle_python PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
set_target_properties(heddle_python PROPERTIES CXX_VISIBILITY_PRESET hidden)

if(NOT HEDDLE_RUNTIME_ONLY)
  add_extension(heddle_python_compiler _compiler python/extension)
  target_link_libraries(heddle_python_compiler PRIVATE heddle heddle_runtime_objects)
  target_precompile_headers(heddle_python_compiler REUSE_FROM heddle)
  set_target_properties(heddle_python_compiler PROPERTIES DEFINE_SYMBOL "" INSTALL_RPATH $ORIGIN/lib)
  add_dependencies(heddle_python heddle_python_compiler)
endif()
if(SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/Wheel.cmake)
endif()

# With build/python on PYTHONPATH, the package works uninstalled.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/heddle heddle/*.py)
foreach(file ${sources})
  set(copy ${package}/${file})
  add_custom_command(OUTPUT ${copy} DEPENDS heddle/${file}
                     COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/heddle/${file} ${copy})
  list(APPEND copies ${copy})
endforeach()
add_custom_target(heddle_python_sources DEPENDS ${copies})
add_dependencies(heddle_python heddle_python_sources)
