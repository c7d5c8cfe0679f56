// What the program can be asked to do. Each command has a file of its own.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "infer.hpp"
#include "picture_input.hpp"
#include "plait/codelets.hpp"
#include "plait/options.hpp"
#include "profile.hpp"

namespace plait::cli {

/// What `run` takes, and `inspect` and `bench` whatever kind of file they are given.
struct NetworkCommand {
  std::filesystem::path model;
  std::optional<std::filesystem::path> weights;
  std::vector<std::string> inputs;  ///< Each is [NAME=]FILE.
  Options options;
  bool json = false;
};

struct Run : NetworkCommand {
  std::vector<std::string> shapes;  ///< Each is [NAME=]1x3x224x224.
  PictureOptions picture;
  std::optional<std::filesystem::path> output_folder;
  std::optional<std::size_t> top;
  std::optional<std::filesystem::path> labels;
  ProfileOptions profile;
};

struct Inspect : NetworkCommand {
  std::vector<std::string> shapes;
  bool ir = false;
  std::optional<std::string> ir_after;
  bool plan = false;
  std::optional<std::filesystem::path> html;
};

struct Bench : NetworkCommand {
  std::vector<std::string> shapes;
  ProfileOptions profile;
};

struct Solve {
  std::filesystem::path matrix;
  std::optional<std::filesystem::path> rhs;
  std::optional<std::filesystem::path> x0;
  std::optional<std::filesystem::path> output;
  std::string method = "auto";
  std::string precond = "auto";
  std::optional<double> rtol;
  std::optional<std::int64_t> max_iter;
  std::optional<int> restart;
  std::string partition = "auto";
  bool history = false;
  std::optional<std::filesystem::path> html;
  Options options;
  bool json = false;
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

using Command = std::variant<Run, Solve, Infer, Inspect, Bench, Codelets, Devices, Show>;

/// An option or a positional argument as the user gave it, such as "--rtol" and "1e-6".
struct Argument {
  std::string name;
  std::string value;
};

struct Invocation {
  Command command;
  std::string name{};                 ///< Of the command.
  std::vector<Argument> arguments{};  ///< In the order of its help.
};

/// Throws InputError for bad usage.
Invocation parse_arguments(int argc, const char* const* argv);

void execute(const Run& command);
void execute(const Solve& command);
void execute(const Infer& command);
void execute(const Inspect& command);
void execute(const Bench& command);
void execute(const Codelets& command);
void execute(const Devices& command);
void execute(const Show& command);

// `inspect` and `bench`, for each kind of file.
void inspect_network(const Inspect& command);
void inspect_matrix(const Inspect& command);
void inspect_factor_graph(const Inspect& command);
void bench_network(const Bench& command);
void bench_matrix(const Bench& command);
void bench_factor_graph(const Bench& command);

/// Thrown once a result has been printed whose status is no trustworthy answer. The exit code is then 3.
struct Untrusted {
  std::string advice;
};

}  // namespace plait::cli
