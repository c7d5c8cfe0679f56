// The program's commands and their arguments.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cluster/options.hpp"
#include "plait/codelets.hpp"
#include "plait/decoder.hpp"
#include "plait/nn.hpp"

namespace plait::cli {

using OptionalPath = std::optional<std::filesystem::path>;

struct ProfileOptions {
  bool table = false;
  OptionalPath trace;

  bool is_wanted() const { return table || trace; }
};

/// The arguments of `run`. `inspect` and `bench` take them too, for any kind of file.
struct NetworkCommand {
  std::filesystem::path model;
  OptionalPath weights;
  std::vector<std::string> inputs;  ///< Each is [NAME=]FILE.
  std::vector<std::string> shapes;  ///< Each is [NAME=]1x3x224x224.
  Options options;
  bool json = false;
};

struct Run : NetworkCommand {
  nn::PictureOptions picture;
  OptionalPath output_folder;
  std::optional<std::size_t> top;
  OptionalPath labels;
  ProfileOptions profile;
};

struct Inspect : NetworkCommand {
  bool ir = false;
  std::optional<std::string> ir_after;
  bool plan = false;
  OptionalPath html;
};

struct Bench : NetworkCommand {
  OptionalPath html;
  ProfileOptions profile;
};

struct Solve {
  std::filesystem::path matrix;
  OptionalPath rhs;
  OptionalPath x0;
  OptionalPath coordinates;
  OptionalPath near_null_space;
  OptionalPath null_space;
  OptionalPath output;
  sparse::SolverOptions how;
  cluster::Sharing sharing;
  bool history = false;
  OptionalPath html;
  Options options;
  bool json = false;
  ProfileOptions profile;
};

/// A command on a factor graph, of which some variables may be observed.
struct GraphCommand {
  std::filesystem::path model;
  OptionalPath evidence;
  std::vector<std::string> observations;  ///< Each is VAR=STATE.
};

struct Infer : GraphCommand {
  std::vector<std::string> queries;
  bool joint = false;
  OptionalPath cases;
  bp::Settings settings;
  bool tunes_propagation = false;  ///< A setting was given that only belief propagation uses.
  cluster::Sharing sharing;
  bool compare = false;
  OptionalPath output;
  OptionalPath html;
  Options options;
  bool json = false;
  ProfileOptions profile;
};

struct Decode {
  std::filesystem::path code;
  std::filesystem::path llr;
  OptionalPath syndrome;
  bp::DecoderSettings settings;
  OptionalPath output;
  OptionalPath posteriors;
  Options options;
  bool json = false;
};

struct Fit {
  std::filesystem::path model;
  std::filesystem::path data;
  std::filesystem::path output;
  bp::FitSettings settings;
  Options options;
  bool json = false;
};

struct Sample : GraphCommand {
  std::int64_t count = 0;
  std::int64_t seed = 0;
  OptionalPath output;
  Options options;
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

using Command = std::variant<Run, Solve, Infer, Decode, Fit, Sample, Inspect, Bench, Codelets, Devices, Show>;

/// An option or a positional argument as the user gave it, such as "--rtol" and "1e-6".
struct Argument {
  std::string name;
  std::string value;

  /// Whether the value is the path of a file to read.
  bool is_input() const {
    return name == "MODEL" || name == "WEIGHTS" || name == "MATRIX" || name == "-i" || name == "--labels" ||
           name == "--rhs" || name == "--x0" || name == "--coordinates" || name == "--near-null-space" ||
           name == "--null-space" || name == "--evidence" || name == "CODE" || name == "LLR" ||
           name == "--syndrome" || name == "DATA" || name == "--cases";
  }
};

struct Invocation {
  Command command;
  std::string name{};                 ///< The command's name.
  std::vector<Argument> arguments{};  ///< They are in the order of the command's help.
};

/// Throws InputError for bad usage.
Invocation parse_arguments(int argc, const char* const* argv);

void execute(const Run& command);
void execute(const Solve& command);
void execute(const Infer& command);
void execute(const Decode& command);
void execute(const Fit& command);
void execute(const Sample& command);
void execute(const Inspect& command);
void execute(const Bench& command);
void execute(const Codelets& command);
void execute(const Devices& command);
void execute(const Show& command);

/// Thrown once a result has been printed whose status is no trustworthy answer. The exit code is then 3.
struct Untrusted {
  std::string advice;
};

}  // namespace plait::cli
