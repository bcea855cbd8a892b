# What the wheel holds besides the Python package and its extensions.
include(${CMAKE_CURRENT_LIST_DIR}/Licences.cmake)
set(licences ${SKBUILD_METADATA_DIR}/licenses)
heddle_install_licences(python ${licences} dlpack)
if(HEDDLE_RUNTIME_ONLY)
  return()
endif()
heddle_install_licences(python ${licences} halide llvm cuda xxhash cli11 nlohmann_json notices
                        ${HEDDLE_LICENCES_IN_LLVM})

add_dependencies(heddle_python heddle_command)
# NVRTC is not among them, since PyTorch pins its own. The last two folders are where conda and a
# toolkit put it.
set_target_properties(heddle PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/../../../..;/usr/local/cuda/lib64")
set_target_properties(heddle_command PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS heddle heddle_command heddle_runner
        RUNTIME DESTINATION heddle/bin COMPONENT python LIBRARY DESTINATION heddle/lib COMPONENT python)
install(IMPORTED_RUNTIME_ARTIFACTS Heddle::halide LIBRARY DESTINATION heddle/lib COMPONENT python)
