#pragma once

#include <filesystem>
#include <initializer_list>
#include <string_view>
#include <system_error>

namespace plait {

/// Writes `parts`, one after another, as a file that appears whole or not at all. A pipe, a device or
/// the file that standard output goes to is written in place.
void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

/// Whether `write_file` would put a new file in the place of one that exists.
bool would_replace(const std::filesystem::path& path);

/// Throws MachineError if the disk is at fault, and InputError if the path is.
[[noreturn]] void fail_to_write(const std::filesystem::path& path, std::error_code cause);

}  // namespace plait
