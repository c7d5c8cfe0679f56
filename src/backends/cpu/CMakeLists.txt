target_sources(plait_objects PRIVATE
  backend.cpp
  conv.cpp
  conv_weights.cpp
  elementwise.cpp
  gemm.cpp
  kernels/copy.cpp
  kernels/elementwise.cpp
  kernels/gemm.cpp
  kernels/reduce.cpp
  kernels/window.cpp
  kernels/winograd.cpp
  matmul.cpp
  movement.cpp
  reduce.cpp
  strassen.cpp
  tiling.cpp
  winograd.cpp)

# The kernels are built for AVX-512, AVX2, NEON and a portable fallback. They keep vectors in arrays, which
# rules out SVE's, whose size is not known.
file(GLOB kernels kernels/*.cpp)
set_source_files_properties(backend.cpp ${kernels} TARGET_DIRECTORY plait_objects PROPERTIES COMPILE_DEFINITIONS
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
target_link_libraries(plait_objects PRIVATE hwy::hwy)
