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
add_subdirectory(compatibility)
add_subdirectory(formats)
add_subdirectory(fuzz)
add_subdirectory(nn)

include(GoogleTest)
gtest_discover_tests(plait_tests DISCOVERY_MODE PRE_TEST)

if(PLAIT_BUILD_POPLAR)
  add_subdirectory(poplar)
endif()
