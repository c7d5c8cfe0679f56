// Compiles codelets ahead of time.
#include <iostream>
#include <set>

#include "codelet_flags.hpp"
#include "plait/devices.hpp"
#include "plait/error.hpp"

namespace {

constexpr const char* kUsage = R"(usage: popc [FLAG...] FILE... -o OUTPUT
Compiles the vertex classes in C++ files for this computer, into one file that Graph::addCodelets takes.
  -I DIR, -D NAME[=VALUE], -O2, ...   go to the C++ compiler
  --checked                           makes an index outside a Vector an error at run time
  --target LIST                       is accepted; the output serves every device
)";

void compile(const std::vector<std::string>& arguments) {
  const std::set<std::string> take_a_value = {"-o",       "-I",       "-D",       "-U",
                                              "-include", "-isystem", "--target", "-target"};
  std::vector<std::filesystem::path> sources;
  std::filesystem::path output;
  std::vector<std::string> flags;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (take_a_value.contains(*word) && word + 1 == arguments.end())
      throw plait::InputError(*word + " needs a value");
    if (*word == "-o") {
      output = *++word;
    } else if (word->starts_with('-')) {
      flags.push_back(*word);
      if (take_a_value.contains(*word)) flags.push_back(*++word);
    } else {
      sources.emplace_back(*word);
    }
  }
  if (sources.empty() || output.empty())
    throw plait::InputError("needs a source file and -o OUTPUT; see --help");
  plait::compile_codelets(sources, output, poplar::detail::to_codelet_options(flags));
}

}  // namespace

int main(int argc, char** argv) {
  constexpr int kMachineFailed = 1;
  constexpr int kBadInput = 2;

  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string first = arguments.empty() ? "" : arguments.front();
  try {
    if (first == "--help" || first == "-h") {
      std::cout << kUsage;
    } else if (first == "--version") {
      std::cout << "popc (Plait) " << plait::version() << '\n';
    } else {
      compile(arguments);
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "popc: error: " << error.what() << '\n';
    return dynamic_cast<const plait::InputError*>(&error) != nullptr ? kBadInput : kMachineFailed;
  }
}
