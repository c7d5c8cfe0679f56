add_executable(plait_fuzz fuzz.cpp mutate.cpp targets.cpp)
target_include_directories(plait_fuzz PRIVATE .. ../..)
# Poplar's headers follow its conventions, and are linted with the layer itself.
target_include_directories(plait_fuzz SYSTEM PRIVATE ../../compat/poplar/include)
target_link_libraries(plait_fuzz PRIVATE plait_objects protozero::protozero)
plait_batch(plait_fuzz fuzz.cpp mutate.cpp targets.cpp)
if(PLAIT_SANITIZE STREQUAL "address")
  # The Poplar layer's own library would bring a second copy of Plait. The files left out play no part in loading.
  file(GLOB poplar CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/compat/poplar/src/*.cpp)
  list(FILTER poplar EXCLUDE REGEX "/(popc|activations|convolution|elementwise|norms|pooling|poplin|popops|slices)[.]cpp$")
  add_library(plait_poplar_objects OBJECT ${poplar})
  target_include_directories(plait_poplar_objects PRIVATE ../../include ../../compat/poplar/include)
  plait_batch(plait_poplar_objects ${poplar})
  # A relative path, so that ccache serves every checkout.
  file(RELATIVE_PATH unwatched ${CMAKE_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/unwatched.txt)
  foreach(watched IN ITEMS plait_objects plait_poplar_objects)
    target_compile_options(${watched} PRIVATE -fsanitize=fuzzer-no-link -fsanitize-coverage-ignorelist=${unwatched})
  endforeach()
  target_link_libraries(plait_fuzz PRIVATE plait_poplar_objects)
  target_link_options(plait_fuzz PRIVATE -fsanitize=fuzzer)
else()
  # It cannot be linked, but clang-tidy learns how it is compiled.
  set_target_properties(plait_fuzz PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
