// The files and tables that several commands write.
#pragma once

#include "cli/commands.hpp"
#include "cli/common/console.hpp"

namespace plait::cli {

/// Refuses, before any work is done, a file to write that is also another of the command's files.
void check_overwrites(const Invocation& invocation);

/// Whether `-o` is to write an answer to `path`. An untrustworthy one replaces no file, and a note says so.
bool may_write_answer(const std::filesystem::path& path, bool is_trusted);

/// Writes a page, and says so in `result`.
void write_page(const std::string& page, const std::filesystem::path& path, Result& result);

/// Adds the table of `steps` to `result`, and writes their trace, as far as `options` ask. The table
/// shows them beside the peaks of the `device` on which they ran.
void report_profile(const std::vector<StepProfile>& steps, const ProfileOptions& options,
                    const Options& device, Result& result);

}  // namespace plait::cli
