target_sources(plait_objects PRIVATE devices.cpp)
set_source_files_properties(devices.cpp TARGET_DIRECTORY plait_objects
  PROPERTIES COMPILE_DEFINITIONS PLAIT_VERSION="${PROJECT_VERSION}")
