#pragma once

#include <filesystem>
#include <string>

namespace plait::test {

/// One of the files that data/make.py writes.
std::filesystem::path sample(const std::string& name);

std::string contents(const std::filesystem::path& file);

}  // namespace plait::test
