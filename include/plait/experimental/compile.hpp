// EXPERIMENTAL: this header may change in any release.
//
// Appending an op of one's own to a Program, and the two halves of Engine's constructor, for those who build
// or rewrite the IR in between.
#pragma once

#include <memory>
#include <vector>

#include "plait/engine.hpp"
#include "plait/experimental/ir.hpp"

namespace plait::ir {

/// Appends `op` to `program`, and returns its results. Every device can run it, by its reference loop.
PLAIT_API std::vector<Tensor> append_op(Program& program, const std::shared_ptr<const Op>& op,
                                        const std::vector<Tensor>& operands);

/// The program as it was written, before any pass.
PLAIT_API std::unique_ptr<Module> lower(const Graph& graph, const Program& program);
PLAIT_API std::unique_ptr<Module> lower(const Graph& graph, const std::vector<Program>& programs);

/// Verifies `module`, runs the passes on it, and plans it for a device.
PLAIT_API Engine compile(std::unique_ptr<Module> module, const Options& options = {});

}  // namespace plait::ir
