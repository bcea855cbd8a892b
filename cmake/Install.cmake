# The installed package names no absolute path, so it can be moved. It holds its own Halide and
# NVRTC, which only the compiler loads.
include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/Licences.cmake)
set(package lib/cmake/Heddle)
set(third_party include/heddle/third_party)
set(documents share/doc/heddle)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME runtime)
install(TARGETS heddle_runtime_static heddle_runtime_shared EXPORT HeddleRuntime
        DESTINATION lib INCLUDES DESTINATION include ${third_party})
install(EXPORT HeddleRuntime NAMESPACE Heddle:: DESTINATION ${package})
install(DIRECTORY runtime/include/ DESTINATION include)
install(FILES ${HEDDLE_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h DESTINATION ${third_party}/dlpack)
heddle_install_licences(runtime ${documents}/licences dlpack)
configure_file(cmake/heddle-runtime.pc.in heddle-runtime.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/heddle-runtime.pc DESTINATION lib/pkgconfig)
write_basic_package_version_file(HeddleConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/HeddleConfig.cmake cmake/HeddleAddKernel.cmake ${PROJECT_BINARY_DIR}/HeddleConfigVersion.cmake
        DESTINATION ${package})

if(NOT HEDDLE_RUNTIME_ONLY)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME compiler)
  set_target_properties(heddle heddle_command PROPERTIES
    INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../lib/heddle")
  install(TARGETS heddle heddle_main heddle_command heddle_runner EXPORT HeddleCompiler
          RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib
          INCLUDES DESTINATION include ${third_party})
  install(EXPORT HeddleCompiler NAMESPACE Heddle:: DESTINATION ${package})
  install(DIRECTORY dsl/include/ schedules/include/ notebook/include/ cli/include/ DESTINATION include)
  install(FILES ${HEDDLE_HALIDE_INCLUDE_DIR}/Halide.h DESTINATION ${third_party})
  install(DIRECTORY docs/ DESTINATION ${documents} PATTERN site EXCLUDE)
  heddle_install_licences(compiler ${documents}/licences xxhash cli11 nlohmann_json notices)

  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME third_party)
  cmake_path(GET HEDDLE_NVRTC PARENT_PATH nvrtc_folder)
  file(GLOB builtins ${nvrtc_folder}/libnvrtc-builtins.so.1[23].?)
  foreach(library ${HEDDLE_HALIDE} ${HEDDLE_NVRTC} ${builtins})
    install(CODE "file(INSTALL \"${library}\" DESTINATION \"\${CMAKE_INSTALL_PREFIX}/lib/heddle\"
                       TYPE PROGRAM FOLLOW_SYMLINK_CHAIN)")
  endforeach()
  heddle_install_licences(third_party ${documents}/licences halide llvm cuda
                          ${HEDDLE_LICENCES_IN_LLVM})
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME heddle-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  if(HEDDLE_RUNTIME_ONLY)
    string(REPLACE heddle- heddle-runtime- CPACK_PACKAGE_FILE_NAME ${CPACK_PACKAGE_FILE_NAME})
  endif()
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
