// The parts of CUDA's driver, NVRTC and cuBLAS that Plait calls, so that the build needs no toolkit. A test
// checks them against the real headers.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/shared_library.hpp"

namespace plait::gpu::cuda {

using Handle = void*;
using Status = int;
using DevicePointer = unsigned long long;  // NOLINT(google-runtime-int): as NVIDIA has it
using Stride = long long;                  // NOLINT(google-runtime-int)
using std::size_t;

// clang-format off
#define PLAIT_CUDA_CONSTANTS(X)                                            \
  X(kSuccess, CUDA_SUCCESS, 0)                                             \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                             \
  X(kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)        \
  X(kMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)              \
  X(kMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)              \
  X(kThreadsPerUnit, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39)\
  X(kLargestBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)             \
  X(kLocalBytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)                    \
  X(kUntimed, CU_EVENT_DISABLE_TIMING, 2)                                  \
  X(kNonBlocking, CU_STREAM_NON_BLOCKING, 1)                               \
  X(kCaptureThisThread, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)            \
  X(kRejected, NVRTC_ERROR_COMPILATION, 6)                                 \
  X(kPlain, CUBLAS_OP_N, 0)                                                \
  X(kTransposed, CUBLAS_OP_T, 1)                                           \
  X(kFloat16, CUDA_R_16F, 2)                                               \
  X(kFloat32, CUDA_R_32F, 0)                                               \
  X(kFloat64, CUDA_R_64F, 1)                                               \
  X(kSumsInFloat32, CUBLAS_COMPUTE_32F, 68)                                \
  X(kSumsInFloat64, CUBLAS_COMPUTE_64F, 70)                                \
  X(kAnyAlgorithm, CUBLAS_GEMM_DEFAULT, -1)                                \
  X(kWithoutTf32, CUBLAS_DEFAULT_MATH, 0)

#define PLAIT_CUDA_FUNCTIONS(X)                                                                             \
  X(cuInit, Status(unsigned))                                                                               \
  X(cuDriverGetVersion, Status(int*))                                                                       \
  X(cuGetErrorString, Status(Status, const char**))                                                         \
  X(cuDeviceGetCount, Status(int*))                                                                         \
  X(cuDeviceGet, Status(int*, int))                                                                         \
  X(cuDeviceGetName, Status(char*, int, int))                                                               \
  X(cuDeviceTotalMem_v2, Status(size_t*, int))                                                              \
  X(cuDeviceGetAttribute, Status(int*, int, int))                                                           \
  X(cuDevicePrimaryCtxRetain, Status(Handle*, int))                                                         \
  X(cuCtxPushCurrent_v2, Status(Handle))                                                                    \
  X(cuCtxPopCurrent_v2, Status(Handle*))                                                                    \
  X(cuMemAlloc_v2, Status(DevicePointer*, size_t))                                                          \
  X(cuMemFree_v2, Status(DevicePointer))                                                                    \
  X(cuMemHostAlloc, Status(void**, size_t, unsigned))                                                       \
  X(cuMemFreeHost, Status(void*))                                                                           \
  X(cuMemcpyAsync, Status(DevicePointer, DevicePointer, size_t, Handle))                                    \
  X(cuMemsetD8Async, Status(DevicePointer, unsigned char, size_t, Handle))                                  \
  X(cuStreamCreate, Status(Handle*, unsigned))                                                              \
  X(cuStreamDestroy_v2, Status(Handle))                                                                     \
  X(cuStreamSynchronize, Status(Handle))                                                                    \
  X(cuStreamWaitEvent, Status(Handle, Handle, unsigned))                                                    \
  X(cuStreamBeginCapture_v2, Status(Handle, int))                                                           \
  X(cuStreamEndCapture, Status(Handle, Handle*))                                                            \
  X(cuGraphInstantiateWithFlags, Status(Handle*, Handle, DevicePointer))                                    \
  X(cuGraphLaunch, Status(Handle, Handle))                                                                  \
  X(cuGraphDestroy, Status(Handle))                                                                         \
  X(cuGraphExecDestroy, Status(Handle))                                                                     \
  X(cuEventCreate, Status(Handle*, unsigned))                                                               \
  X(cuEventDestroy_v2, Status(Handle))                                                                      \
  X(cuEventRecord, Status(Handle, Handle))                                                                  \
  X(cuEventElapsedTime, Status(float*, Handle, Handle))                                                     \
  X(cuModuleLoadData, Status(Handle*, const void*))                                                         \
  X(cuModuleUnload, Status(Handle))                                                                         \
  X(cuModuleGetFunction, Status(Handle*, Handle, const char*))                                              \
  X(cuFuncGetAttribute, Status(int*, int, Handle))                                                          \
  X(cuLaunchKernel, Status(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,    \
                           Handle, void**, void**))

#define PLAIT_NVRTC_FUNCTIONS(X)                                                                            \
  X(nvrtcVersion, Status(int*, int*))                                                                       \
  X(nvrtcGetErrorString, const char*(Status))                                                               \
  X(nvrtcGetNumSupportedArchs, Status(int*))                                                                \
  X(nvrtcGetSupportedArchs, Status(int*))                                                                   \
  X(nvrtcCreateProgram, Status(Handle*, const char*, const char*, int, const char* const*, const char* const*)) \
  X(nvrtcDestroyProgram, Status(Handle*))                                                                   \
  X(nvrtcCompileProgram, Status(Handle, int, const char* const*))                                           \
  X(nvrtcGetProgramLogSize, Status(Handle, size_t*))                                                        \
  X(nvrtcGetProgramLog, Status(Handle, char*))                                                              \
  X(nvrtcGetCUBINSize, Status(Handle, size_t*))                                                             \
  X(nvrtcGetCUBIN, Status(Handle, char*))                                                                   \
  X(nvrtcGetPTXSize, Status(Handle, size_t*))                                                               \
  X(nvrtcGetPTX, Status(Handle, char*))

#define PLAIT_CUBLAS_FUNCTIONS(X)                                                                           \
  X(cublasCreate_v2, Status(Handle*))                                                                       \
  X(cublasDestroy_v2, Status(Handle))                                                                       \
  X(cublasGetStatusString, const char*(Status))                                                             \
  X(cublasSetStream_v2, Status(Handle, Handle))                                                             \
  X(cublasSetWorkspace_v2, Status(Handle, void*, size_t))                                                   \
  X(cublasSetMathMode, Status(Handle, int))                                                                 \
  X(cublasGemmStridedBatchedEx, Status(Handle, int, int, int, int, int, const void*, const void*, int, int, \
                                       Stride, const void*, int, int, Stride, const void*, void*, int, int, \
                                       Stride, int, int, int))
// clang-format on

#define PLAIT_DEFINE_CONSTANT(ours, theirs, value) inline constexpr int ours = value;
PLAIT_CUDA_CONSTANTS(PLAIT_DEFINE_CONSTANT)
#undef PLAIT_DEFINE_CONSTANT

struct DriverApi {
  explicit DriverApi(const SharedLibrary& library){
      PLAIT_CUDA_FUNCTIONS(PLAIT_FIND_FUNCTION)} PLAIT_CUDA_FUNCTIONS(PLAIT_DECLARE_FUNCTION)
};

struct NvrtcApi {
  explicit NvrtcApi(const SharedLibrary& library){
      PLAIT_NVRTC_FUNCTIONS(PLAIT_FIND_FUNCTION)} PLAIT_NVRTC_FUNCTIONS(PLAIT_DECLARE_FUNCTION)
};

struct CublasApi {
  explicit CublasApi(const SharedLibrary& library){
      PLAIT_CUBLAS_FUNCTIONS(PLAIT_FIND_FUNCTION)} PLAIT_CUBLAS_FUNCTIONS(PLAIT_DECLARE_FUNCTION)
};

// Each loads its library, or throws a MachineError that says what is missing and tries again at the next
// call.
const DriverApi& driver();
const NvrtcApi& nvrtc();
const CublasApi& cublas();

/// Throws a MachineError unless the driver's `status` is success.
void check(Status status, std::string_view action);

/// Makes a context current on this thread for a scope, and then restores the one that the host program had.
class InContext {
 public:
  explicit InContext(Handle context) { check(driver().cuCtxPushCurrent_v2(context), "enter its context"); }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    Handle left = nullptr;
    driver().cuCtxPopCurrent_v2(&left);
  }
};

}  // namespace plait::gpu::cuda
