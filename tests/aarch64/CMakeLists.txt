# As little of Plait as the tests of the cpu back end need, for the script `run` beside this file to cross-compile.
cmake_minimum_required(VERSION 3.25)
project(plait_aarch64 LANGUAGES CXX)

cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(PLAIT_UNITY_BUILD ON)
include(${PROJECT_SOURCE_DIR}/cmake/BuildTime.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)

set(folders base cache ranks factors ir ops passes runtime codelets graph backends/cpu backends/reference bp
  formats/factor_graphs)
list(TRANSFORM folders REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0/*.cpp")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folders})
foreach(name csv gzip printable text)
  list(APPEND sources ${PROJECT_SOURCE_DIR}/src/formats/${name}.cpp)
endforeach()
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/kernels/*.cpp)
file(GLOB tests CONFIGURE_DEPENDS ../backends/cpu/*_test.cpp ../bp/*_test.cpp ../passes/*_test.cpp
  ../support/allocations.cpp ../support/programs.cpp ../support/guard_pages.cpp devices.cpp)

add_executable(plait_objects ${sources} ${kernels} ${tests})
set_target_properties(plait_objects PROPERTIES OUTPUT_NAME plait_tests)
add_subdirectory(${PROJECT_SOURCE_DIR}/src/codelets codelets)
target_include_directories(plait_objects PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ..)
target_link_libraries(plait_objects PRIVATE gmock_main gmock gtest hwy fmt libz.a)
target_compile_options(plait_objects PRIVATE -ffp-contract=off -Wall -Wextra -Wshadow -Werror -Wno-psabi)
# NEON alone: the fallback runs on every machine.
target_compile_definitions(plait_objects PRIVATE HWY_COMPILE_ONLY_STATIC)
plait_batch(plait_objects ${sources} ${tests})

# Emulation is slow, but so is optimising, so only the kernels and the reference loops have it.
set_source_files_properties(${kernels} ${PROJECT_SOURCE_DIR}/src/ops/product.cpp ${PROJECT_SOURCE_DIR}/src/ops/window.cpp
  PROPERTIES COMPILE_OPTIONS -O2)
