# Parsing the standard library and fmt is nearly half the cost of compiling a typical file, so it is done once for
# each target. Further arguments name more headers. clang-tidy works without them, and so finds a missing #include.
function(plait_precompile target)
  set(headers algorithm array atomic chrono cmath deque filesystem functional map memory mutex numeric optional set
    span string thread unordered_map unordered_set variant vector fmt/format.h fmt/ranges.h ${ARGN})
  list(TRANSFORM headers REPLACE "(.+)" "$<$<COMPILE_LANGUAGE:CXX>:<\\1$<ANGLE-R>>")
  target_precompile_headers(${target} PRIVATE ${headers})
  # Without this, ccache cannot keep what uses a precompiled header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
endfunction()
