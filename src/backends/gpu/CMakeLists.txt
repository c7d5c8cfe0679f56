file(GLOB kernels CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kernels kernels/*.cl kernels/*.cuh)
list(TRANSFORM kernels PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/kernels/./)
plait_embed(backends/gpu/codegen/kernel_files.hpp plait::gpu::kernel_files ${kernels})
