#include "codelets/compiler.hpp"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "base/digest.hpp"
#include "base/fail.hpp"
#include "codelets/attributes.hpp"
#include "codelets/diagnostics.hpp"
#include "codelets/embedded.hpp"
#include "codelets/line_markers.hpp"
#include "codelets/stamp.hpp"
#include "codelets/stub.hpp"

namespace plait::codelets {
namespace {

namespace fs = std::filesystem;

/// The compiler's path, then any words that followed it in the variable, as in CXX="ccache g++".
std::vector<std::string> find_compiler() {
  std::string command = environment_variable("PLAIT_CXX");
  if (command.empty()) command = environment_variable("CXX");
  if (command.empty()) command = "c++";
  if (const auto program = find_program(command)) return {*program};

  std::istringstream stream(command);
  std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
  if (const auto program = words.empty() ? std::nullopt : find_program(words[0])) {
    words[0] = *program;
    return words;
  }
  throw MachineError(
      fmt::format("codelets need a C++ compiler, and {:?} was not found: "
                  "install g++ or clang++, name one in PLAIT_CXX, "
                  "or compile the codelets on another machine with `plait codelets`",
                  command));
}

/// Describes this CPU, which decides the meaning of -march=native.
std::string describe_cpu() {
  std::ifstream info("/proc/cpuinfo");
  std::string description;
  for (std::string line; std::getline(info, line) && !line.empty();) {
    for (const char* key : {"vendor_id", "cpu family", "model", "flags", "Features", "CPU ", "isa"}) {
      if (line.starts_with(key)) description += line;
    }
  }
  return description;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = 0; (at = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

/// What `line` has after `start` and before its `end`.
std::optional<std::string_view> between(std::string_view line, std::string_view start, std::string_view end) {
  const std::size_t at = line.find(start);
  if (at == std::string_view::npos) return std::nullopt;
  line.remove_prefix(at + start.size());
  if (!line.ends_with(end)) return std::nullopt;
  return line.substr(0, line.size() - end.size());
}

/// With --trace, a linker prints each file that it reads. With --verbose, GNU's also say where they found
/// none.
std::set<std::string> files_linked(const std::string& messages, const TemporaryFolder& scratch) {
  std::set<std::string> files;
  std::istringstream log(messages);
  for (std::string line; std::getline(log, line);) {
    if (line.ends_with(')')) line = line.substr(0, line.rfind('('));  // a member of an archive
    std::error_code ignored;
    if (const auto missing = between(line, "ttempt to open ", " failed")) files.emplace(*missing);
    if (fs::is_regular_file(line, ignored)) files.insert(line);
  }
  std::erase_if(files, [&](const std::string& file) { return file.starts_with(scratch.path().native()); });
  return files;
}

std::string result_of(const Outcome& outcome, const fs::path& output) {
  if (outcome.failed) fail_to_compile(outcome.messages);
  std::optional<std::string> bytes = read_file(output);
  if (!bytes) throw MachineError(output.string() + ": cannot read the compiler's output");
  return std::move(*bytes);
}

}  // namespace

Compiler::Compiler(const CodeletOptions& options, Cpu cpu)
    : program_(find_compiler()),
      // A fused multiply-add would round differently from the same loop in the caller's program.
      our_flags_{"-std=c++20",          "-O3",
                 "-ffp-contract=off",   "-fno-math-errno",
                 "-fvisibility=hidden", "-Wno-attributes",
                 "-Werror=return-type"},
      options_(options) {
  if (cpu == Cpu::native) our_flags_.emplace_back("-march=native");
  if (options.checked) our_flags_.emplace_back("-DPLAIT_CHECKED");
  for (const std::string& flag : options_.flags) {
    if (flag.find('\0') != std::string::npos) fail("the compiler flag {:?} holds a zero byte", flag);
  }
}

std::string Compiler::identity() const {
  static const std::string cpu = describe_cpu();
  std::vector<std::string> facts = {cpu};
  for (const char* variable : {"CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"})
    facts.push_back(environment_variable(variable));
  for (const std::string& word : program_)
    facts.push_back(word + quick_stamp(find_program(word).value_or("")));
  facts.insert(facts.end(), our_flags_.begin(), our_flags_.end());
  // A flag may name a file, such as an object to link, and its path may be relative.
  for (const std::string& flag : options_.flags) {
    facts.push_back(flag);
    facts.push_back(content_stamp(flag.substr(flag.starts_with('@') ? 1 : 0)));
  }
  std::error_code ignored;
  if (!options_.flags.empty()) facts.push_back(fs::current_path(ignored));

  std::vector<std::string_view> parts(facts.begin(), facts.end());
  for (const EmbeddedFile& header : embedded_headers()) parts.push_back(header.text);
  return digest(parts);
}

std::vector<fs::path> Compiler::search_path() const {
  const TemporaryFolder scratch;
  std::istringstream log(run({"-E", "-v", "-x", "c++", "-"}, scratch.path() / "empty.ii", scratch).messages);
  std::vector<fs::path> folders;
  bool is_listing = false;
  for (std::string line; std::getline(log, line);) {
    if (line == "End of search list.") return folders;
    if (const auto missing = between(line, "ignoring nonexistent directory \"", "\""))
      folders.emplace_back(*missing);
    if (is_listing && line.starts_with(' ')) folders.emplace_back(line.substr(1));
    is_listing = is_listing || line.ends_with("search starts here:");
  }
  return {};
}

std::string Compiler::preprocess(const Code& code) const {
  const TemporaryFolder scratch;
  const fs::path headers = scratch.path() / "include";
  for (const auto& [name, text] : embedded_headers()) {
    scratch.write(headers / name, fmt::format("#pragma GCC system_header\n#line 1\n{}", text));
  }
  // Plait's headers come before the user's code, out of reach of its macros. A string comes by standard
  // input, so that its own includes are looked for in the working folder.
  const Arguments stage = {"-E",
                           "-isystem",
                           headers,
                           "-include",
                           headers / "plait/vertex.hpp",
                           "-include",
                           headers / "plait/stub.hpp",
                           "-x",
                           "c++",
                           code.file.empty() ? "-" : code.file};
  const fs::path output = scratch.path() / "codelets.ii";
  Outcome outcome = run(stage, output, scratch, "#line 1 \"<string>\"\n" + code.text);
  outcome.messages = replace_all(outcome.messages, headers.string(), kEmbeddedFolder);
  const std::string text = replace_all(result_of(outcome, output), headers.string(), kEmbeddedFolder);
  if (!text.starts_with("# ")) {
    fail("the compiler flags {} keep the preprocessor from marking lines, which Plait needs", options_.flags);
  }
  // GCC leaves a carriage return bare in the name of a file, and would then take the rest of the name for
  // code.
  return translate_attributes(replace_all(text, "\r", "\\015"));
}

Compiler::Built Compiler::build(const std::string& preprocessed, const std::string& stub,
                                const std::set<std::string>& stems) const {
  const TemporaryFolder scratch;
  const fs::path object = scratch.path() / "codelets.o";
  const auto compile = [&](const std::string& text) {
    return run({"-c", scratch.write("codelets.ii", text)}, object, scratch);
  };
  if (const Outcome whole = compile(preprocessed + stub); whole.failed) {
    // A brace or a semicolon that is missing from the user's code would be blamed on the stub.
    const Outcome alone = compile(preprocessed);
    fail_to_compile(alone.failed ? alone.messages : whole.messages);
  }

  // Only the linker knows which constructors are never defined. Each is then given an empty body.
  const fs::path library = scratch.path() / "codelets.so";
  const std::string for_parsing = "-Wl,--no-demangle,--trace,--verbose";
  Arguments link = {"-shared", "-Wl,-z,defs,-Bsymbolic", object, for_parsing};
  while (true) {
    const Outcome linked = run(link, library, scratch);
    if (!linked.failed) return {result_of(linked, library), files_linked(linked.messages, scratch)};
    const std::size_t before = link.size();
    for (const std::string& symbol : undefined_constructors(linked.messages, stems)) {
      const std::string definition = fmt::format("-Wl,--defsym={}={}", symbol, kEmptyConstructor);
      if (std::ranges::count(link, definition) == 0) link.push_back(definition);
    }
    if (link.size() == before) {
      std::erase(link, for_parsing);
      fail_to_compile(run(link, library, scratch).messages);
    }
  }
}

Outcome Compiler::run(const Arguments& stage, const fs::path& output, const TemporaryFolder& scratch,
                      std::string_view input) const {
  const Arguments required = {"-fPIC", "-fexceptions", "-frtti", "-fdiagnostics-color=never", "-o", output};
  Arguments arguments = program_;
  for (const Arguments* more : {&our_flags_, &stage, &options_.flags, &required}) {
    arguments.insert(arguments.end(), more->begin(), more->end());
  }
  Outcome outcome = run_program(std::move(arguments), input, scratch);
  std::error_code ignored;
  outcome.failed = outcome.failed || !fs::exists(output, ignored);
  return outcome;
}

}  // namespace plait::codelets
