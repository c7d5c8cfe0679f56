#include "backends/gpu/drivers/nvrtc.hpp"

#include <algorithm>
#include <functional>
#include <memory>

#include "backends/gpu/drivers/cuda_api.hpp"
#include "base/fail.hpp"

namespace plait::gpu {
namespace {

using cuda::nvrtc;

void check_nvrtc(cuda::Status status) {
  if (status != 0) throw MachineError(fmt::format("NVRTC failed: {}", nvrtc().nvrtcGetErrorString(status)));
}

/// The newest architecture that NVRTC knows, and whose code runs on `architecture`.
int nearest_known(int architecture) {
  int count = 0;
  check_nvrtc(nvrtc().nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check_nvrtc(nvrtc().nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [&](int other) { return other > architecture; });
  if (known.empty()) {
    throw MachineError(
        fmt::format("NVRTC {} no longer compiles for this GPU (sm_{}); install an older toolkit",
                    nvrtc_version(), architecture));
  }
  return std::ranges::max(known);
}

template <class GetSize, class Get>
std::string product_of(cuda::Handle program, GetSize get_size, Get get) {
  std::size_t size = 0;
  check_nvrtc(get_size(program, &size));
  std::string bytes(size, '\0');
  check_nvrtc(get(program, bytes.data()));
  return bytes;
}

template <class Range, class Text>
std::vector<const char*> c_strings(const Range& range, const Text& text) {
  std::vector<const char*> strings;
  strings.reserve(range.size());
  for (const auto& item : range) strings.push_back(std::invoke(text, item).c_str());
  return strings;
}

}  // namespace

std::string compile_cuda(const std::string& source, int architecture, std::vector<std::string> options,
                         const std::vector<CudaHeader>& headers) {
  const int target = nearest_known(architecture);
  const bool is_exact = target == architecture;
  options.push_back(fmt::format("--gpu-architecture={}_{}", is_exact ? "sm" : "compute", target));

  cuda::Handle program = nullptr;
  check_nvrtc(nvrtc().nvrtcCreateProgram(
      &program, source.c_str(), "plait.cu", static_cast<int>(headers.size()),
      c_strings(headers, &CudaHeader::text).data(), c_strings(headers, &CudaHeader::name).data()));
  const std::unique_ptr<cuda::Handle, cuda::Status (*)(cuda::Handle*)> owner(&program,
                                                                             nvrtc().nvrtcDestroyProgram);
  const cuda::Status status = nvrtc().nvrtcCompileProgram(program, static_cast<int>(options.size()),
                                                          c_strings(options, std::identity()).data());
  if (status != 0) {
    const std::string log = product_of(program, nvrtc().nvrtcGetProgramLogSize, nvrtc().nvrtcGetProgramLog);
    const std::string message =
        fmt::format("NVRTC could not build a kernel ({}): {}", nvrtc().nvrtcGetErrorString(status),
                    log.substr(0, log.find('\0')));
    if (status == cuda::kRejected) throw SourceRejected(message);
    throw MachineError(message);
  }
  return is_exact ? product_of(program, nvrtc().nvrtcGetCUBINSize, nvrtc().nvrtcGetCUBIN)
                  : product_of(program, nvrtc().nvrtcGetPTXSize, nvrtc().nvrtcGetPTX);
}

std::string nvrtc_version() {
  int major = 0;
  int minor = 0;
  check_nvrtc(nvrtc().nvrtcVersion(&major, &minor));
  return fmt::format("{}.{}", major, minor);
}

}  // namespace plait::gpu
