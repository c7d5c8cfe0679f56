#pragma once

#include "commands.hpp"

namespace plait::cli {

/// Refuses, before any work is done, a file to write that is also another of the command's files.
void check_overwrites(const Command& command);

/// Whether `-o` is to write an answer to `path`. One that cannot be trusted replaces no file, and a note says
/// so.
bool may_write_answer(const std::filesystem::path& path, bool is_trusted);

}  // namespace plait::cli
