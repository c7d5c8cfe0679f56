# Every *_test.cpp in a folder that mirrors src, and the helpers in support.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
file(GLOB poplar_sources poplar/*_test.cpp)
list(REMOVE_ITEM sources ${poplar_sources})
add_executable(plait_tests ${sources})
target_include_directories(plait_tests PRIVATE .)
target_link_libraries(plait_tests PRIVATE plait_objects GTest::gmock_main hwy::hwy)
# Optimising GoogleTest's macros triples the build time and gains nothing.
target_compile_options(plait_tests PRIVATE -O0)
plait_precompile(plait_tests gmock/gmock.h random)
plait_batch(plait_tests ${sources})

# Those that CI has time to build again with sanitizers.
if(PLAIT_SANITIZE STREQUAL "address")
  file(GLOB few faults/*_test.cpp sparse/direct_test.cpp support/allocations.cpp support/guard_pages.cpp support/jobs.cpp
    support/programs.cpp formats/samples.cpp)
  add_executable(plait_sanitized_tests ${few})
  target_link_libraries(plait_sanitized_tests PRIVATE plait_objects hwy::hwy)
elseif(PLAIT_SANITIZE STREQUAL "thread")
  file(GLOB few ../src/base/*.cpp base/mutex_test.cpp base/team_test.cpp)
  add_executable(plait_sanitized_tests ${few})
  target_link_libraries(plait_sanitized_tests PRIVATE fmt::fmt)
endif()
if(PLAIT_SANITIZE)
  target_include_directories(plait_sanitized_tests PRIVATE . ../include ../src)
  target_link_libraries(plait_sanitized_tests PRIVATE GTest::gmock_main)
  plait_batch(plait_sanitized_tests ${few})
  # Clang's intrinsics would declare posix_memalign again, and differently.
  set_source_files_properties(support/allocations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

add_subdirectory(compatibility)
add_subdirectory(formats)
add_subdirectory(fuzz)
add_subdirectory(nn)

include(GoogleTest)
gtest_discover_tests(plait_tests DISCOVERY_MODE PRE_TEST)

if(PLAIT_BUILD_POPLAR)
  add_subdirectory(poplar)
endif()
