#pragma once

#include "runtime/plan.hpp"
#include "runtime/workspace.hpp"

namespace plait::runtime {

/// The part of a Workspace on a device that keeps its copies of inputs and outputs between runs.
class PortCopies : public Workspace::DevicePart {
 public:
  virtual std::size_t port_bytes(const Plan* next) const = 0;
};

/// What the ports of an idle `workspace` take: now, or in a run of `next`.
inline std::size_t port_bytes(const Workspace& workspace, const Plan* next = nullptr) {
  if (const auto* copies = dynamic_cast<const PortCopies*>(workspace.device.get()))
    return copies->port_bytes(next);
  return next != nullptr ? next->port_bytes : 0;
}

}  // namespace plait::runtime
