# heddle_add_kernel(<name>
#   [OPERATOR <operator>]                    # <name> by default
#   [GRADIENT]                               # its gradient instead
#   [SOURCES <file>... | GENERATOR <target>] # your own operators, or a program made of them
#   ARGS <tensor>...                         # such as "x=bf16[n,64]"
#   [OPTIONS <key>=<value>...]
#   [RECORDS <file>... | KNOBS <key>=<value>...]
#   [ARCH <sm_80>] [CUBINS <sm_90>...]
#   [SHARED])
#
# Adds the library <name>, which holds the bundle and has the header <name>.h. Its property
# HEDDLE_BUNDLE is the path of the bundle itself. docs/deployment.md has examples.
function(heddle_add_kernel name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED;GRADIENT" "OPERATOR;GENERATOR;ARCH"
                        "SOURCES;ARGS;OPTIONS;RECORDS;KNOBS;CUBINS")
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(NOT name MATCHES "^[A-Za-z][A-Za-z0-9_]*$")
    set(problem "the name must be a C identifier")
  elseif(DEFINED arg_UNPARSED_ARGUMENTS)
    set(problem "unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(arg_SOURCES AND arg_GENERATOR)
    set(problem "give SOURCES or GENERATOR, not both")
  elseif(arg_RECORDS AND arg_KNOBS)
    set(problem "give RECORDS or KNOBS, not both")
  elseif(NOT TARGET Heddle::command)
    set(problem "it needs Heddle's compiler, but this is the runtime alone")
  elseif(arg_SOURCES AND NOT "CXX" IN_LIST languages)
    set(problem "SOURCES need the language CXX in project()")
  else()
    set(problem "")
  endif()
  if(problem)
    message(FATAL_ERROR "heddle_add_kernel(${name}): ${problem}")
  endif()

  set(generator Heddle::command)
  if(arg_SOURCES)
    set(generator ${name}_generator)
    add_executable(${generator} ${arg_SOURCES})
    target_link_libraries(${generator} PRIVATE Heddle::main)
  elseif(arg_GENERATOR)
    set(generator ${arg_GENERATOR})
  endif()
  if(NOT DEFINED arg_OPERATOR)
    set(arg_OPERATOR ${name})
  endif()
  if(NOT DEFINED arg_ARCH)
    set(arg_ARCH sm_90)
  endif()

  if(arg_GRADIENT)
    list(APPEND arg_OPERATOR --gradient)
  endif()

  set(records)
  foreach(file IN LISTS arg_RECORDS)
    get_filename_component(file "${file}" ABSOLUTE)
    list(APPEND records "${file}")
  endforeach()
  list(TRANSFORM records PREPEND "--records=" OUTPUT_VARIABLE record_flags)
  list(TRANSFORM arg_ARGS PREPEND "--arg=")
  list(TRANSFORM arg_OPTIONS PREPEND "--set=")
  list(TRANSFORM arg_KNOBS PREPEND "--knob=")
  list(TRANSFORM arg_CUBINS PREPEND "--cubin=")

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/heddle_kernels/${name}")
  set(bundle "${folder}/${name}.heddle")
  set(source "${folder}/${name}.c")
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(
    OUTPUT "${bundle}" "${source}" "${folder}/${name}.h"
    COMMAND ${generator} compile ${arg_OPERATOR} ${arg_ARGS} ${arg_OPTIONS} ${arg_KNOBS} ${record_flags}
            --arch=${arg_ARCH} ${arg_CUBINS} -o "${bundle}"
    COMMAND ${generator} embed "${bundle}" --name ${name} -o "${folder}"
    DEPENDS ${generator} Heddle::dsl ${records}
    COMMENT "Compiling the kernel ${name}"
    VERBATIM)
  if(NOT "C" IN_LIST languages)
    set_source_files_properties("${source}" PROPERTIES LANGUAGE CXX)
  endif()

  if(arg_SHARED)
    add_library(${name} SHARED "${source}")
  else()
    add_library(${name} STATIC "${source}")
  endif()
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${name} PUBLIC Heddle::runtime)
  set_target_properties(${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON PUBLIC_HEADER "${folder}/${name}.h" HEDDLE_BUNDLE "${bundle}")
endfunction()
