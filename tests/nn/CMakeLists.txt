set_source_files_properties(model_test.cpp TARGET_DIRECTORY plait_tests
  PROPERTIES COMPILE_DEFINITIONS PLAIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
