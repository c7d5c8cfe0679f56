#include "backends/gpu/drivers/cuda_api.hpp"

#include <array>

#include "backends/gpu/drivers/cuda_toolkit.hpp"
#include "base/fail.hpp"

namespace plait::gpu::cuda {
namespace {

constexpr int kNewestMajor = 13;

/// A driver cannot run what a toolkit of a later major version makes.
int newest_usable_major() {
  try {
    int version = 0;
    if (driver().cuDriverGetVersion(&version) == kSuccess && version > 0) return version / 1000;
  } catch (const MachineError&) {
    return kNewestMajor;  // NVRTC works without a driver
  }
  return kNewestMajor;
}

}  // namespace

const DriverApi& driver() {
  static const DriverApi functions(
      SharedLibrary(std::array<std::string, 1>{"libcuda.so.1"}, "the NVIDIA driver is not installed"));
  return functions;
}

const NvrtcApi& nvrtc() {
  static const NvrtcApi functions = [] {
    const SharedLibrary library = toolkit_library("nvrtc", "cuda_nvrtc", "NVRTC", newest_usable_major());
    const NvrtcApi api(library);
    // NVRTC opens this library by its bare name. Outside the loader's path, that works only if it is loaded
    // already.
    if (int major = 0, minor = 0; api.nvrtcVersion(&major, &minor) == kSuccess)
      library.load_neighbour(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
    return api;
  }();
  return functions;
}

const CublasApi& cublas() {
  static const CublasApi functions(toolkit_library("cublas", "cublas", "cuBLAS", newest_usable_major()));
  return functions;
}

void check(Status status, std::string_view action) {
  if (status == kSuccess) return;
  const char* cause = nullptr;
  if (driver().cuGetErrorString(status, &cause) != kSuccess || cause == nullptr) cause = "unknown error";
  throw MachineError(fmt::format("CUDA could not {}: {} (error {})", action, cause, status));
}

}  // namespace plait::gpu::cuda
