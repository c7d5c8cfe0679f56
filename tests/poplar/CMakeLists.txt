# A program of its own: like Poplar's users, it is C++11 and sees only the installed interface.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(plait_poplar_tests ${sources})
set_target_properties(plait_poplar_tests PROPERTIES CXX_STANDARD 11)
target_link_libraries(plait_poplar_tests PRIVATE plait::poplar GTest::gmock_main)
target_compile_options(plait_poplar_tests PRIVATE -O0)
target_compile_definitions(plait_poplar_tests PRIVATE PLAIT_POPLAR_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
gtest_discover_tests(plait_poplar_tests DISCOVERY_MODE PRE_TEST)
