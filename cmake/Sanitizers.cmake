# PLAIT_SANITIZE, which the presets `asan`, `tsan` and `fuzz` set. Only the last optimises, since the checks run for less
# time than they take to build.
if(PLAIT_SANITIZE STREQUAL "address")
  if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
    message(FATAL_ERROR "PLAIT_SANITIZE=address needs Clang, for its fuzzer: set CXX")
  endif()
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
elseif(PLAIT_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "PLAIT_SANITIZE may be address or thread, not ${PLAIT_SANITIZE}")
endif()

add_compile_options(${sanitizers} -g1)
add_link_options(${sanitizers})
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  add_link_options(-fno-sanitize-link-c++-runtime)  # the tests have an operator new of their own
  add_compile_options(-Wno-deprecated-declarations)  # of which libstdc++ 12's stable_sort is full
endif()
# These two let ccache serve every checkout. Clang's precompiled headers hold their own full paths.
add_compile_options(-fdebug-prefix-map=${PROJECT_SOURCE_DIR}=.)
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
