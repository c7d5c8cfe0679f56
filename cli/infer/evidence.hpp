#pragma once

#include "cli/commands.hpp"

namespace plait::cli {

/// What --evidence and --observe say.
bp::Evidence evidence_of(const GraphCommand& command, const bp::FactorGraph& graph);

}  // namespace plait::cli
