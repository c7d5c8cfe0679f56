#include "backends/gpu/drivers/cuda_api.hpp"

#include <array>
#include <vector>

#include "base/fail.hpp"
#include "base/files.hpp"

namespace plait::gpu::cuda {
namespace {

constexpr int kOldestMajor = 12;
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

SharedLibrary toolkit_library(std::string_view stem, std::string_view name) {
  std::vector<std::string> folders = {""};  // the empty one means the loader's search path
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const std::string home = environment_variable(variable); home.starts_with('/'))
      folders.push_back(home + "/lib64/");
  }
  folders.emplace_back("/usr/local/cuda/lib64/");
  const int newest = newest_usable_major();
  if (newest < kOldestMajor)
    throw MachineError(
        fmt::format("the NVIDIA driver is for CUDA {}, and Plait needs {} or later", newest, kOldestMajor));
  std::vector<std::string> files;
  for (int major = newest; major >= kOldestMajor; --major) {
    for (const std::string& folder : folders) files.push_back(fmt::format("{}{}.so.{}", folder, stem, major));
  }
  return {files, fmt::format("{} was not found; install the CUDA toolkit, or set CUDA_HOME", name)};
}

}  // namespace

const DriverApi& driver() {
  static const DriverApi functions(
      SharedLibrary(std::array<std::string, 1>{"libcuda.so.1"}, "the NVIDIA driver is not installed"));
  return functions;
}

const NvrtcApi& nvrtc() {
  static const NvrtcApi functions = [] {
    const SharedLibrary library = toolkit_library("libnvrtc", "NVRTC");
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
  static const CublasApi functions(toolkit_library("libcublas", "cuBLAS"));
  return functions;
}

void check(Status status, std::string_view action) {
  if (status == kSuccess) return;
  const char* cause = nullptr;
  if (driver().cuGetErrorString(status, &cause) != kSuccess || cause == nullptr) cause = "unknown error";
  throw MachineError(fmt::format("CUDA could not {}: {} (error {})", action, cause, status));
}

}  // namespace plait::gpu::cuda
