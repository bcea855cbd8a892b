add_library(heddle_runtime_headers INTERFACE)
target_include_directories(heddle_runtime_headers INTERFACE include)
target_include_directories(heddle_runtime_headers SYSTEM INTERFACE ${HEDDLE_DLPACK_INCLUDE_DIR})

add_library(heddle_runtime_objects OBJECT
  bundle.cpp c_api.cpp call.cpp cuda_module.cpp driver.cpp evaluator.cpp files.cpp images.cpp link.cpp
  memory.cpp plan.cpp simplify.cpp tensor_view.cpp)
target_include_directories(heddle_runtime_objects SYSTEM PUBLIC ${HEDDLE_CUDA_INCLUDE_DIR})
target_link_libraries(heddle_runtime_objects PUBLIC heddle_runtime_headers Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(c_api.cpp PROPERTIES COMPILE_DEFINITIONS HEDDLE_VERSION="${PROJECT_VERSION}")
set_target_properties(heddle_runtime_objects PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# Its time is part of every call.
target_compile_options(heddle_runtime_objects PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)

foreach(kind static shared)
  string(TOUPPER ${kind} type)
  add_library(heddle_runtime_${kind} ${type} $<TARGET_OBJECTS:heddle_runtime_objects>)
  add_library(Heddle::runtime_${kind} ALIAS heddle_runtime_${kind})
  target_link_libraries(heddle_runtime_${kind} PUBLIC $<BUILD_INTERFACE:heddle_runtime_headers>
                                               PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(heddle_runtime_${kind} PROPERTIES OUTPUT_NAME heddle_runtime EXPORT_NAME runtime_${kind})
endforeach()
target_link_libraries(heddle_runtime_static INTERFACE $<$<LINK_LANGUAGE:C>:stdc++>)
set_target_properties(heddle_runtime_shared PROPERTIES
  SOVERSION 1 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(heddle_runtime_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(HEDDLE_SHARED_RUNTIME)
  add_library(Heddle::runtime ALIAS heddle_runtime_shared)
else()
  add_library(Heddle::runtime ALIAS heddle_runtime_static)
endif()
