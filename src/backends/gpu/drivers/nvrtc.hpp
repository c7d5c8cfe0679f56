#pragma once

#include <string>
#include <vector>

#include "plait/error.hpp"

namespace plait::gpu {

struct CudaHeader {
  std::string name;  ///< As it is included.
  std::string text;
};

/// The fault is in the source, and not in NVRTC or the machine.
class SourceRejected : public MachineError {
 public:
  using MachineError::MachineError;
};

/// Machine code for `architecture`, such as 80 for sm_80; or PTX, if the GPU is newer than NVRTC. Needs no
/// GPU. Throws a MachineError that holds the compiler's log.
std::string compile_cuda(const std::string& source, int architecture, std::vector<std::string> options,
                         const std::vector<CudaHeader>& headers = {});

/// Such as "13.0".
std::string nvrtc_version();

}  // namespace plait::gpu
