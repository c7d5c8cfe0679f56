#pragma once

#include <string>
#include <vector>

#include "plait/error.hpp"

namespace plait::gpu {

struct CudaHeader {
  std::string name;  ///< The name in an #include.
  std::string text;
};

/// The fault is in the source, and not in the compiler or the driver.
class SourceRejected : public MachineError {
 public:
  using MachineError::MachineError;
};

/// Returns machine code for `architecture`, such as 80 for sm_80; or PTX, if the GPU is newer than NVRTC. It
/// needs no GPU. A failure throws a MachineError that holds the compiler's log.
std::string compile_cuda(const std::string& source, int architecture, std::vector<std::string> options,
                         const std::vector<CudaHeader>& headers = {});

/// Returns a version such as "13.0".
std::string nvrtc_version();

}  // namespace plait::gpu
