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

# Most of the rest is templates that each file instantiates again, so the files of a folder are compiled several at a
# time. Their private names must therefore differ within the folder.
function(plait_batch target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PLAIT_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  # GCC takes a file in a batch for a header, and would warn of the private types in its classes.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  # A batch names its files in full. Keeping the checkout's path out of __FILE__ lets ccache serve every checkout.
  target_compile_options(${target} PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder)
    string(MAKE_C_IDENTIFIER "${folder}" folder)
    math(EXPR seen_${folder} "0${seen_${folder}} + 1")
    math(EXPR batch "${seen_${folder}} / 12")
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()
