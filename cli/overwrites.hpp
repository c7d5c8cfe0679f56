#pragma once

#include "commands.hpp"

namespace plait::cli {

/// Refuses, before any work is done, a file to write that is also another of the command's files.
void check_overwrites(const Command& command);

}  // namespace plait::cli
