// What the program can be asked to do. Each command has a file of its own.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "picture_input.hpp"
#include "plait/codelets.hpp"
#include "plait/options.hpp"
#include "profile.hpp"

namespace plait::cli {

/// What every command on a network takes.
struct NetworkCommand {
  std::filesystem::path model;
  std::vector<std::string> inputs;  ///< Each is [NAME=]FILE.
  Options options;
  bool json = false;
};

struct Run : NetworkCommand {
  PictureOptions picture;
  std::optional<std::filesystem::path> output_folder;
  std::optional<std::size_t> top;
  std::optional<std::filesystem::path> labels;
  ProfileOptions profile;
};

struct Inspect : NetworkCommand {
  std::vector<std::string> shapes;  ///< Each is [NAME=]1x3x224x224.
  bool ir = false;
  std::optional<std::string> ir_after;
  bool plan = false;
};

struct Bench : NetworkCommand {
  std::vector<std::string> shapes;
  ProfileOptions profile;
};

struct Codelets {
  std::vector<std::filesystem::path> sources;
  std::filesystem::path output;
  CodeletOptions options;
};

struct Devices {
  bool json = false;
};

/// Prints the help or the version.
struct Show {
  std::string text;
};

using Command = std::variant<Run, Inspect, Bench, Codelets, Devices, Show>;

/// Throws InputError for bad usage.
Command parse_arguments(int argc, const char* const* argv);

void execute(const Run& command);
void execute(const Inspect& command);
void execute(const Bench& command);
void execute(const Codelets& command);
void execute(const Devices& command);
void execute(const Show& command);

}  // namespace plait::cli
