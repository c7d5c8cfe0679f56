#pragma once

#include "ir/table.hpp"

namespace plait::passes {

/// For each temporary or shared Bag, the instruction after which `plan_memory` frees it. A Bag that is used
/// inside a loop lives until the loop ends, unless it was first written there.
ir::Table<const ir::Instr*> last_users(const ir::Module& module);

}  // namespace plait::passes
