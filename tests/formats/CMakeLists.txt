# Only one file learns the path, so that a compiler cache can serve the others in any checkout.
target_sources(plait_tests PRIVATE samples.cpp)
set_source_files_properties(samples.cpp TARGET_DIRECTORY plait_tests
  PROPERTIES COMPILE_DEFINITIONS PLAIT_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/data")
