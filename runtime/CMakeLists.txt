add_library(heddle_runtime_objects OBJECT
  bundle.cpp c_api.cpp call.cpp cuda_module.cpp driver.cpp evaluator.cpp files.cpp plan.cpp
  tensor_view.cpp)
target_include_directories(heddle_runtime_objects PUBLIC include)
target_include_directories(heddle_runtime_objects SYSTEM PUBLIC ${HEDDLE_CUDA_INCLUDE_DIR})
target_link_libraries(heddle_runtime_objects PUBLIC dlpack::dlpack Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(heddle_runtime_objects PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# Its time is part of every call.
target_compile_options(heddle_runtime_objects PRIVATE $<$<CONFIG:Release>:-O2>)

add_library(heddle_runtime SHARED)
add_library(Heddle::runtime ALIAS heddle_runtime)
target_include_directories(heddle_runtime PUBLIC include)
target_link_libraries(heddle_runtime PUBLIC dlpack::dlpack PRIVATE heddle_runtime_objects)

# The Python package, with the library inside it: put build/python on PYTHONPATH.
set(package ${PROJECT_BINARY_DIR}/python/heddle)
file(GLOB python_sources CONFIGURE_DEPENDS python/heddle/*.py)
add_custom_command(OUTPUT ${package}/libheddle_runtime.so
  COMMAND ${CMAKE_COMMAND} -E make_directory ${package}
  COMMAND ${CMAKE_COMMAND} -E copy ${python_sources} $<TARGET_FILE:heddle_runtime> ${package}
  DEPENDS heddle_runtime ${python_sources})
add_custom_target(heddle_python ALL DEPENDS ${package}/libheddle_runtime.so)
