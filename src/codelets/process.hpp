// Running other programs.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"

namespace plait::codelets {

/// Looks along $PATH, unless the name has a slash.
std::optional<std::filesystem::path> find_program(const std::string& name);

struct Outcome {
  bool failed;  ///< It is also false if the host ignores SIGCHLD, which discards the status.
  std::string messages;
};

/// Runs a program with no shell, in the C locale, and waits for it. Throws MachineError if it cannot be
/// started or is killed.
Outcome run_program(std::vector<std::string> arguments, std::string_view input,
                    const TemporaryFolder& scratch);

}  // namespace plait::codelets
