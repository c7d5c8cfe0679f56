// Compiles only if Plait's own declarations agree with NVIDIA's and Khronos's headers.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>

#include <string_view>
#include <type_traits>

#include "backends/gpu/drivers/cuda_api.hpp"
#include "backends/gpu/drivers/opencl_api.hpp"

namespace {

/// Whether a call passes both the same way. What a pointer to a number points at must agree too.
template <class Ours, class Theirs>
constexpr bool passes_alike() {
  using OurTarget = std::remove_cv_t<std::remove_pointer_t<Ours>>;
  using TheirTarget = std::remove_cv_t<std::remove_pointer_t<Theirs>>;
  if constexpr (std::is_pointer_v<Ours> != std::is_pointer_v<Theirs>) {
    return false;
  } else if constexpr (!std::is_pointer_v<Ours>) {
    return sizeof(Ours) == sizeof(Theirs) &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  } else if constexpr (std::is_void_v<OurTarget>) {
    return true;
  } else {
    return passes_alike<OurTarget, TheirTarget>();
  }
}

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool calls_alike(OurResult (* /*ours*/)(Ours...), TheirResult (* /*theirs*/)(Theirs...)) {
  return passes_alike<OurResult, TheirResult>() && (passes_alike<Ours, Theirs>() && ...);
}

}  // namespace

#define PLAIT_SPELL(name) #name
// A name that the header redirects is an old version. cuEventElapsedTime's successor needs CUDA 12.8.
#define PLAIT_CHECK_FUNCTION(name, ...)                                                \
  static_assert(calls_alike(std::add_pointer_t<__VA_ARGS__>(), decltype (&(name))())); \
  static_assert(std::string_view(#name) == PLAIT_SPELL(name) ||                        \
                std::string_view(#name) == "cuEventElapsedTime");
#define PLAIT_CHECK_CONSTANT(ours, theirs, value) static_assert((ours) == (theirs));

namespace plait::gpu::cl {
PLAIT_OPENCL_FUNCTIONS(PLAIT_CHECK_FUNCTION)
PLAIT_OPENCL_CONSTANTS(PLAIT_CHECK_CONSTANT)
}  // namespace plait::gpu::cl

#ifdef PLAIT_HAS_TOOLKIT
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>

// The header overloads it with an older form, so this names the one that the library exports.
namespace exported {
// NOLINTBEGIN(google-runtime-int, readability-identifier-naming): as NVIDIA has it
using Gemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                            const void*, cudaDataType, int, long long, const void*, cudaDataType, int,
                            long long, const void*, void*, cudaDataType, int, long long, int,
                            cublasComputeType_t, cublasGemmAlgo_t);
constexpr Gemm& cublasGemmStridedBatchedEx = ::cublasGemmStridedBatchedEx;
// NOLINTEND(google-runtime-int, readability-identifier-naming)
}  // namespace exported

namespace plait::gpu::cuda {
using exported::cublasGemmStridedBatchedEx;
PLAIT_CUDA_FUNCTIONS(PLAIT_CHECK_FUNCTION)
PLAIT_NVRTC_FUNCTIONS(PLAIT_CHECK_FUNCTION)
PLAIT_CUBLAS_FUNCTIONS(PLAIT_CHECK_FUNCTION)
PLAIT_CUDA_CONSTANTS(PLAIT_CHECK_CONSTANT)
}  // namespace plait::gpu::cuda
#endif
