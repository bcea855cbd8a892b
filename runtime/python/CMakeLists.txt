# The extension uses Python's stable ABI, so the headers of any version from 3.10 on will do.
find_path(HEDDLE_PYTHON_INCLUDE_DIR Python.h HINTS ${Python_INCLUDE_DIR} ${HEDDLE_PYTHON_HEADERS} REQUIRED)
cmake_path(GET HEDDLE_PYTHON_INCLUDE_DIR PARENT_PATH above)  # Debian's pyconfig.h includes from there

set(package ${PROJECT_BINARY_DIR}/python/heddle)
add_library(heddle_python MODULE arguments.cpp device_array.cpp extension.cpp loaded.cpp pytorch.cpp
  streams.cpp)
target_include_directories(heddle_python SYSTEM PRIVATE ${HEDDLE_PYTHON_INCLUDE_DIR} ${above})
target_link_libraries(heddle_python PRIVATE heddle_runtime_objects)
target_compile_options(heddle_python PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit__native; local: *; };\n")
target_link_options(heddle_python PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
set_target_properties(heddle_python PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package} CXX_VISIBILITY_PRESET hidden)
install(TARGETS heddle_python DESTINATION heddle COMPONENT python EXCLUDE_FROM_ALL)

# With build/python on PYTHONPATH, the package works uninstalled.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/heddle heddle/*.py)
foreach(file ${sources})
  configure_file(heddle/${file} ${package}/${file} COPYONLY)
endforeach()
