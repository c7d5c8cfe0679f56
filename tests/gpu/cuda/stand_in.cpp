// A stand-in for libcuda, libnvrtc and libcublas, so that Plait's CUDA driver runs with no GPU.
//
// A "cubin" is the kernel's source, which host_kernel.hpp runs. Streams do nothing until they are waited
// for, so a missing wait gives a wrong answer, and a broken rule of NVIDIA's documentation ends the process.
// STAND_IN_SOURCES names a folder that gets each kernel's source, and STAND_IN_FAILS a function that fails.
// The host may not touch device memory, which is protected between waits. `stand_in_count` tells what is in
// use. Whether a codelet compiles decides where it runs, so that is left to the real NVRTC, at
// STAND_IN_NVRTC.
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "host_kernel.hpp"

using Errands = std::vector<std::function<void()>>;

struct CUstream_st {
  Errands pending;
  std::optional<Errands> captured;

  void add(std::function<void()> errand) { (captured ? *captured : pending).push_back(std::move(errand)); }
  void drain() {
    for (const auto& errand : std::exchange(pending, {})) errand();
  }
};
struct CUevent_st {
  CUstream stream = nullptr;
};
struct CUgraph_st {
  Errands errands;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUfunc_st : HostKernel {
  bool is_codelet = false;
};
struct CUmod_st {
  std::string source;
  CUfunc_st function;
};
struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier): NVIDIA's name
  std::string source;
};
struct cublasContext {
  CUstream stream = nullptr;
  void* workspace = nullptr;
};

namespace {

constexpr std::size_t kMemory = std::size_t{2} << 30;

/// No address is used twice, so that a stale one is always caught.
constexpr std::size_t kAddresses = std::size_t{1} << 38;
constexpr std::size_t kPage = 64 << 10;

struct Machine {
  bool has(CUdeviceptr address) const { return address - start < kAddresses; }
  void protect(int access) const { mprotect(std::bit_cast<void*>(start), used, access); }

  std::mutex mutex;
  std::map<CUdeviceptr, std::size_t> allocations;  // to their bytes
  CUdeviceptr start = std::bit_cast<CUdeviceptr>(
      mmap(nullptr, kAddresses, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::size_t used = 0;
  std::map<std::string, std::size_t, std::less<>> counts;
};

Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

thread_local int contexts_pushed = 0;
thread_local bool is_capturing = false;
thread_local CUstream waited_for = nullptr;

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "a rule of CUDA is broken: %s\n", rule);
  std::abort();
}

/// Nothing, unless the test has asked for `function` to fail.
bool fails(const char* function) {
  const char* chosen = std::getenv("STAND_IN_FAILS");
  return chosen != nullptr && std::strcmp(chosen, function) == 0;
}

CUresult in_context(const std::function<void()>& work, const char* function = __builtin_FUNCTION()) {
  require(contexts_pushed > 0, "a context must be current");
  if (fails(function)) return CUDA_ERROR_UNKNOWN;
  const std::scoped_lock lock(machine().mutex);
  work();
  return CUDA_SUCCESS;
}

template <class T = void>
T* on_host(CUdeviceptr address, std::size_t bytes) {
  const auto next = machine().allocations.upper_bound(address);
  require(next != machine().allocations.begin() &&
              address + bytes <= std::prev(next)->first + std::prev(next)->second,
          "an address must lie in an allocation");
  return std::bit_cast<T*>(address);
}

template <class T>
struct BlasMatrix {
  const void* data;
  bool is_transposed;
  int leading;
  long long stride;  // NOLINT(google-runtime-int)

  T& at(int batch, int row, int column) const {
    const T* element = static_cast<const T*>(data) + batch * stride +
                       (is_transposed ? column + row * leading : row + column * leading);
    return *on_host<T>(std::bit_cast<CUdeviceptr>(element), sizeof(T));
  }
};

template <class Factor, class T>
cublasStatus_t gemm(cublasHandle_t handle, int m, int n, int k, T alpha, T beta, BlasMatrix<Factor> a,
                    BlasMatrix<Factor> b, BlasMatrix<T> c, int batches) {
  require(a.leading >= (a.is_transposed ? k : m) && b.leading >= (b.is_transposed ? n : k) && c.leading >= m,
          "a leading dimension must cover its matrix");
  require(alpha == 1 && beta == 0 && handle->workspace != nullptr,
          "cuBLAS must have a workspace, set after its stream");
  const auto multiply = [=] {
    require(waited_for == handle->stream, "a workspace of cuBLAS must serve one stream alone");
    for (int element = 0; element < batches * m * n; ++element) {
      const int batch = element / (m * n);
      long double sum = 0;
      for (int i = 0; i < k; ++i)
        sum += static_cast<T>(a.at(batch, element % m, i)) * static_cast<T>(b.at(batch, i, element / m % n));
      c.at(batch, element % m, element / m % n) = static_cast<T>(sum);
    }
  };
  in_context([&] { handle->stream->add(multiply); });
  return CUBLAS_STATUS_SUCCESS;
}

bool is_codelet(std::string_view source) { return source.find(" plait_vertices(") != std::string_view::npos; }

/// The real NVRTC's log, unless the source compiles for sm_80 and sm_90. The last option is the architecture.
std::string complaint_about(const std::string& source, std::vector<const char*> options) {
  static void* const nvrtc = dlopen(std::getenv("STAND_IN_NVRTC"), RTLD_NOW);
#define PLAIT_REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(nvrtc, #function))
  options.insert(options.begin(), "--no-cache");  // which it would ask the driver for
  std::string log;
  for (const char* architecture : {"--gpu-architecture=sm_80", "--gpu-architecture=sm_90"}) {
    options.back() = architecture;
    nvrtcProgram program = nullptr;
    PLAIT_REAL(nvrtcCreateProgram)(&program, source.c_str(), "plait.cu", 0, nullptr, nullptr);
    const auto compile = PLAIT_REAL(nvrtcCompileProgram);
    if (log.empty() && compile(program, static_cast<int>(options.size()), options.data()) != NVRTC_SUCCESS) {
      std::size_t size = 0;
      PLAIT_REAL(nvrtcGetProgramLogSize)(program, &size);
      log.resize(size);
      PLAIT_REAL(nvrtcGetProgramLog)(program, log.data());
    }
    PLAIT_REAL(nvrtcDestroyProgram)(&program);
  }
  return log;
}

template <class T, class Value>
CUresult give(T* into, Value value) {
  *into = value;
  return CUDA_SUCCESS;
}

}  // namespace

/// "device bytes" are those in use. "streams", "handles", "pinnings", "launches" and "crossed bytes" are
/// totals.
extern "C" std::size_t stand_in_count(const char* name) {
  const std::scoped_lock lock(machine().mutex);
  return machine().counts[name];
}

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter,
// readability-inconsistent-declaration-parameter-name, google-runtime-int): NVIDIA's declarations
// ---- The driver

CUresult cuInit(unsigned) { return fails("cuInit") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) {
  const char* chosen = std::getenv("STAND_IN_VERSION");
  return give(version, chosen != nullptr ? std::stoi(chosen) : CUDA_VERSION);
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  return give(text, error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the stand-in's error");
}
CUresult cuDeviceGetCount(int* count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::snprintf(name, size, "stand-in");
  return CUDA_SUCCESS;
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, kMemory); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  if (attribute == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) return give(value, 2048);
  return give(value, attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 0 : 8);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return give(context, std::bit_cast<CUcontext>(&machine()));
}
CUresult cuCtxPushCurrent(CUcontext) { return give(&contexts_pushed, contexts_pushed + 1); }
CUresult cuCtxPopCurrent(CUcontext*) {
  require(contexts_pushed > 0, "a context must be pushed before it is popped");
  return give(&contexts_pushed, contexts_pushed - 1);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  require(bytes > 0 && !is_capturing, "an allocation must have a size, and be made outside a capture");
  if (bytes > kMemory) return CUDA_ERROR_OUT_OF_MEMORY;
  return in_context([&] {
    *address = machine().start + machine().used;
    machine().used += (bytes + kPage - 1) / kPage * kPage;
    auto* const data = std::bit_cast<void*>(*address);
    mprotect(data, bytes, PROT_READ | PROT_WRITE);
    std::memset(data, 0xff, bytes);
    mprotect(data, bytes, PROT_NONE);
    machine().counts["device bytes"] += bytes;
    machine().allocations[*address] = bytes;
  });
}
CUresult cuMemFree(CUdeviceptr address) {
  require(!is_capturing, "memory must be freed outside a capture");
  return in_context([&] {
    const std::size_t bytes = machine().allocations.at(address);
    madvise(on_host(address, bytes), bytes, MADV_DONTNEED);
    machine().counts["device bytes"] -= bytes;
    machine().allocations.erase(address);
  });
}
CUresult cuMemHostAlloc(void** data, size_t bytes, unsigned) {
  return in_context([&] {
    *data = std::malloc(bytes);
    ++machine().counts["pinnings"];
  });
}
CUresult cuMemFreeHost(void* data) {
  return in_context([&] { std::free(data); });
}
CUresult cuMemcpyAsync(CUdeviceptr into, CUdeviceptr from, size_t bytes, CUstream stream) {
  const auto at = [=](CUdeviceptr address) {
    return machine().has(address) ? on_host(address, bytes) : std::bit_cast<void*>(address);
  };
  return in_context([&] {
    if (machine().has(into) != machine().has(from)) machine().counts["crossed bytes"] += bytes;
    stream->add([=] { std::memcpy(at(into), at(from), bytes); });
  });
}
CUresult cuMemsetD8Async(CUdeviceptr into, unsigned char value, size_t bytes, CUstream stream) {
  return in_context([&] { stream->add([=] { std::memset(on_host(into, bytes), value, bytes); }); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return in_context([&] {
    *stream = new CUstream_st;
    ++machine().counts["streams"];
  });
}
CUresult cuStreamDestroy(CUstream stream) {
  return in_context([&] { delete stream; });
}
CUresult cuStreamSynchronize(CUstream stream) {
  require(!is_capturing, "nothing may be waited for during a capture");
  return in_context([&] {
    machine().protect(PROT_READ | PROT_WRITE);
    (waited_for = stream)->drain();
    machine().protect(PROT_NONE);
  });
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return in_context([&] { stream->add([other = event->stream] { other->drain(); }); });
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return in_context([&] {
    stream->captured.emplace();
    is_capturing = true;
  });
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  Errands errands = std::exchange(stream->captured, {}).value();
  is_capturing = false;
  return in_context([&] { *graph = new CUgraph_st{errands}; });
}
CUresult cuGraphInstantiate(CUgraphExec* exec, CUgraph graph, unsigned long long) {
  return in_context([&] { *exec = new CUgraphExec_st{*graph}; });
}
CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) {
  return in_context([&] { std::ranges::copy(exec->errands, std::back_inserter(stream->pending)); });
}
CUresult cuGraphDestroy(CUgraph graph) {
  return in_context([&] { delete graph; });
}
CUresult cuGraphExecDestroy(CUgraphExec exec) {
  return in_context([&] { delete exec; });
}

#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent, CUevent) {
  return give(milliseconds, 1.0F);
}
CUresult cuEventCreate(CUevent* event, unsigned) { return give(event, new CUevent_st); }
CUresult cuEventDestroy(CUevent event) {
  return in_context([&] { delete event; });
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return in_context([&] { event->stream = stream; });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const auto* source = static_cast<const char*>(image);
  if (const char* folder = std::getenv("STAND_IN_SOURCES"); folder != nullptr && !is_codelet(source))
    std::ofstream(std::string(folder) + "/" + std::to_string(std::hash<std::string>()(source)) + ".cu")
        << source;
  return in_context([&] { *module = new CUmod_st{source, {}}; });
}
CUresult cuModuleUnload(CUmodule module) {
  return in_context([&] { delete module; });
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  require(module->function.build(module->source, name), "a module must build");
  module->function.is_codelet = is_codelet(module->source);
  return in_context([&] { *function = &module->function; });
}
/// A codelet reports STAND_IN_LOCAL_BYTES, and any kernel STAND_IN_LARGEST_BLOCK.
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  const bool is_local = attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES;
  const char* chosen = std::getenv(is_local ? "STAND_IN_LOCAL_BYTES" : "STAND_IN_LARGEST_BLOCK");
  if (chosen != nullptr && (!is_local || function->is_codelet)) return give(value, std::stoi(chosen));
  return give(value, is_local ? 0 : 1024);
}
CUresult cuLaunchKernel(CUfunction function, unsigned groups, unsigned groups_y, unsigned groups_z,
                        unsigned size, unsigned size_y, unsigned size_z, unsigned, CUstream stream,
                        void** parameters, void**) {
  require(groups > 0 && size > 0 && size <= 1024 && groups_y * groups_z * size_y * size_z == 1,
          "a grid must be one line of groups");
  std::vector<CUdeviceptr> words(function->parameter_count());
  for (std::size_t i = 0; i < words.size(); ++i) std::memcpy(&words[i], parameters[i], sizeof(CUdeviceptr));
  const auto launch = [=] {
    ++machine().counts["launches"];
    function->launch(groups, size, words.data());
  };
  return in_context([&] { stream->add(launch); });
}

// ---- NVRTC

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return NVRTC_SUCCESS;
}
const char* nvrtcGetErrorString(nvrtcResult) { return "the stand-in's error"; }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return static_cast<nvrtcResult>(give(count, 1)); }
nvrtcResult nvrtcGetSupportedArchs(int* known) { return static_cast<nvrtcResult>(give(known, 80)); }
nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  return static_cast<nvrtcResult>(give(program, new _nvrtcProgram{source}));
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  std::string log = fails("nvrtcCompileProgram") ? "the stand-in's log" : "";
  if (is_codelet(program->source)) log = complaint_about(program->source, {options, options + count});
  if (log.empty()) return NVRTC_SUCCESS;
  program->source = log;
  return NVRTC_ERROR_COMPILATION;
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return static_cast<nvrtcResult>(give(size, program->source.size() + 1));
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* into) {
  std::memcpy(into, program->source.c_str(), program->source.size() + 1);
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) { return nvrtcGetCUBINSize(program, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* into) { return nvrtcGetCUBIN(program, into); }
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return nvrtcGetCUBINSize(program, size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* into) { return nvrtcGetCUBIN(program, into); }

// ---- cuBLAS

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  require(!is_capturing, "cuBLAS must be set up outside a capture");
  return static_cast<cublasStatus_t>(in_context([&] {
    *handle = new cublasContext;
    ++machine().counts["handles"];
  }));
}
cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return static_cast<cublasStatus_t>(in_context([&] { delete handle; }));
}
const char* cublasGetStatusString(cublasStatus_t) { return "the stand-in's error"; }
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return static_cast<cublasStatus_t>(give(handle, cublasContext{stream}));
}
extern "C" cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t) {
  return static_cast<cublasStatus_t>(give(&handle->workspace, workspace));
}
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t mode) {
  require(mode != CUBLAS_TF32_TENSOR_OP_MATH, "TF32 must stay off");
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t a_op,
                                          cublasOperation_t b_op, int m, int n, int k, const void* alpha,
                                          const void* a, cudaDataType a_type, int lda, long long a_stride,
                                          const void* b, cudaDataType b_type, int ldb, long long b_stride,
                                          const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long c_stride, int batches, cublasComputeType_t sums,
                                          cublasGemmAlgo_t) {
  const bool is_double = a_type == CUDA_R_64F;
  require(a_type == b_type && c_type == (is_double ? CUDA_R_64F : CUDA_R_32F) &&
              sums == (is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F),
          "the types of a product must go together, and its sums must not be narrow");
  const auto in_types = [&]<class Factor, class T>(Factor, T) {
    return gemm<Factor, T>(handle, m, n, k, *static_cast<const T*>(alpha), *static_cast<const T*>(beta),
                           {a, a_op == CUBLAS_OP_T, lda, a_stride}, {b, b_op == CUBLAS_OP_T, ldb, b_stride},
                           {c, false, ldc, c_stride}, batches);
  };
  if (a_type == CUDA_R_16F) return in_types(_Float16(), float());
  return is_double ? in_types(double(), double()) : in_types(float(), float());
}
// NOLINTEND(readability-identifier-naming, readability-named-parameter,
// readability-inconsistent-declaration-parameter-name, google-runtime-int)
