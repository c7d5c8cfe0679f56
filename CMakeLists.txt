cmake_minimum_required(VERSION 3.25)

# Kernels are vectorised and unrolled by hand, so -O3 would only add size and build time.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "Flags for Release builds")

project(plait VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "A compiler and runtime for numerical programs whose structure is known before the data")

option(PLAIT_BUILD_CLI "Build the plait program" ${PROJECT_IS_TOP_LEVEL})
option(PLAIT_BUILD_POPLAR "Build the layer for Poplar programs, and popc" ON)
option(PLAIT_BUILD_MPI "Build the module for running across ranks, if MPI and METIS are found" ON)
option(PLAIT_BUILD_TESTS "Build the tests and examples" OFF)
option(PLAIT_BUILD_PYTHON "Build the Python extension" OFF)
option(PLAIT_UNITY_BUILD "Compile files in batches: quicker at first, and slower after a small change" ON)
option(PLAIT_WERROR "Treat warnings as errors" OFF)
option(PLAIT_ONE_SIMD_TARGET "Build the kernels for AVX2 alone, or on Arm for NEON: quicker, but not portable" OFF)
set(PLAIT_SANITIZE "" CACHE STRING "address (with UBSan, and the fuzzer among the tests), thread, or nothing")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/BuildTime.cmake)
include(cmake/Exports.cmake)
include(cmake/LibrarySize.cmake)
if(PLAIT_SANITIZE)
  include(cmake/Sanitizers.cmake)
endif()
# Without optimisation fmt turns on -Og for itself, after which GCC's intrinsics do not compile.
add_compile_options("$<$<CONFIG:Dev,Debug>:-DFMT_GCC_PRAGMA(x)=>")
if(PLAIT_ONE_SIMD_TARGET)
  add_compile_definitions(HWY_COMPILE_ONLY_STATIC)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    add_compile_options(-march=haswell -maes)  # what Highway calls AVX2
  endif()
endif()

# Multiply-adds are fused only where a kernel asks, so that results do not depend on the optimiser.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow $<$<BOOL:${PLAIT_WERROR}>:-Werror>)

# The whole library with its internals visible: for the program, the Python extension and the tests.
add_library(plait_objects OBJECT)
target_include_directories(plait_objects PUBLIC include src)
target_link_libraries(plait_objects PUBLIC fmt::fmt Threads::Threads)
add_subdirectory(src)

# What users link: the public interface alone.
add_library(plait SHARED)
add_library(plait::plait ALIAS plait)
target_link_libraries(plait PRIVATE plait_objects)
target_compile_features(plait PUBLIC cxx_std_20)
target_include_directories(plait PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
plait_export_namespaces(plait plait)
plait_trim(plait)
if(NOT SKBUILD)  # a wheel cannot hold links, and would have a copy under each name
  set_target_properties(plait PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

if(PLAIT_BUILD_POPLAR)
  add_subdirectory(compat/poplar)
endif()
if(PLAIT_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(PLAIT_BUILD_CLI)
  add_subdirectory(cli)
endif()
foreach(loader IN ITEMS plait plait_cli plait_python)
  if(TARGET ${loader} AND TARGET plait_mpi)
    add_dependencies(${loader} plait_mpi)
  endif()
endforeach()
if(PLAIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench/eigen)
  add_subdirectory(bench/graph)
  add_subdirectory(bench/petsc)
endif()

include(cmake/Install.cmake)
