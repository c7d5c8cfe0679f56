#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "plait/options.hpp"
#include "profile.hpp"

namespace plait::cli {

struct Infer {
  std::filesystem::path model;
  std::optional<std::filesystem::path> evidence;
  std::vector<std::string> observations;  ///< Each is VAR=STATE.
  std::vector<std::string> queries;
  std::string task = "mar";
  std::string method = "auto";
  std::optional<std::string> schedule;
  std::optional<double> damping;
  std::optional<double> tol;
  std::optional<std::int64_t> max_iter;
  std::optional<std::int64_t> iterations;
  std::string partition = "auto";
  bool compare = false;
  std::optional<std::filesystem::path> output;
  std::optional<std::filesystem::path> html;
  Options options;
  bool json = false;
  ProfileOptions profile;
};

}  // namespace plait::cli
