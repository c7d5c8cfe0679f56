# Keeps the library small, without touching the code that loops over the data.

# Moves those sources in the list `variable` whose paths in src match one of `patterns` to a part of plait_objects that
# is optimised for size, which makes them a third smaller. Further arguments are the libraries that they use.
function(plait_optimise_for_size variable patterns)
  if(NOT CMAKE_BUILD_TYPE STREQUAL "Release")
    return()
  endif()
  set(compact ${${variable}})
  foreach(pattern IN LISTS patterns)
    list(FILTER ${variable} EXCLUDE REGEX "/src/${pattern}[/.]")
  endforeach()
  list(REMOVE_ITEM compact ${${variable}})
  set(${variable} ${${variable}} PARENT_SCOPE)

  add_library(plait_compact OBJECT ${compact})
  target_compile_options(plait_compact PRIVATE -Os -ffunction-sections)
  target_include_directories(plait_compact PRIVATE $<TARGET_PROPERTY:plait_objects,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(plait_compact PRIVATE fmt::fmt ${ARGN})
  plait_precompile(plait_compact)
  plait_batch(plait_compact ${compact})
  target_sources(plait_objects INTERFACE $<TARGET_OBJECTS:plait_compact>)
endfunction()

# Lets the linker drop unused functions from `target`, and spares each function its padding and a second unwind table.
# Loops are still aligned, and in the kernels so are the targets of jumps.
function(plait_trim target)
  target_compile_options(plait_objects PRIVATE -ffunction-sections -fno-align-functions
    "$<$<CXX_COMPILER_ID:GNU>:-fno-align-jumps;-fno-reorder-blocks-and-partition>")
  file(GLOB kernels ${PROJECT_SOURCE_DIR}/src/kernels/*.cpp)
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-falign-jumps>)

  # Outside the kernels, most of what -O2 inlines is containers and strings. A precompiled header fixes these limits,
  # so the kernels do without it.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_BUILD_TYPE STREQUAL "Release")
    target_compile_options(plait_objects PRIVATE --param=max-inline-insns-single=20 --param=max-inline-insns-auto=8)
    set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS
      --param=max-inline-insns-single=70 --param=max-inline-insns-auto=15)
    set_source_files_properties(${kernels} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  endif()
  target_link_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--gc-sections>)

  # Many templates compile to the same code, which gold can fold. Plait compares no pointers to functions.
  include(CheckLinkerFlag)
  set(folding -fuse-ld=gold LINKER:--icf=all,-O2)
  check_linker_flag(CXX "${folding}" PLAIT_LINKER_FOLDS)
  if(PLAIT_LINKER_FOLDS AND CMAKE_BUILD_TYPE STREQUAL "Release")
    target_link_options(${target} PRIVATE ${folding})
  endif()
endfunction()
