add_executable(plait_fuzz fuzz.cpp mutate.cpp targets.cpp)
target_include_directories(plait_fuzz PRIVATE ..)
target_link_libraries(plait_fuzz PRIVATE plait_objects protozero::protozero)
plait_batch(plait_fuzz fuzz.cpp mutate.cpp targets.cpp)
if(PLAIT_SANITIZE STREQUAL "address")
  # A relative path, so that ccache serves every checkout.
  file(RELATIVE_PATH unwatched ${CMAKE_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/unwatched.txt)
  target_compile_options(plait_objects PRIVATE -fsanitize=fuzzer-no-link -fsanitize-coverage-ignorelist=${unwatched})
  target_link_options(plait_fuzz PRIVATE -fsanitize=fuzzer)
else()
  # It cannot be linked, but clang-tidy learns how it is compiled.
  set_target_properties(plait_fuzz PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
