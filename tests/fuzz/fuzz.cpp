// The entry points that libFuzzer calls. `plait_fuzz --target=NAME` passes it all other arguments.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "fuzz/mutate.hpp"
#include "fuzz/targets.hpp"
#include "plait/error.hpp"

namespace {

using plait::fuzz::Files;
using plait::fuzz::kNextFile;

const plait::fuzz::Target* chosen = nullptr;

Files files_in(const std::uint8_t* data, std::size_t size) {
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  Files files;
  for (std::size_t end = 0; (end = rest.find(kNextFile)) != std::string_view::npos;) {
    files.emplace_back(rest.substr(0, end));
    rest.remove_prefix(end + kNextFile.size());
  }
  files.emplace_back(rest);
  return files;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): libFuzzer names these
#pragma GCC visibility push(default)
extern "C" {

int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  std::vector<std::string_view> names;
  for (const plait::fuzz::Target& target : plait::fuzz::targets()) {
    if (std::count(*arguments, *arguments + *count, fmt::format("--target={}", target.name)) > 0)
      chosen = &target;
    names.push_back(target.name);
  }
  if (chosen != nullptr) return 0;
  fmt::print(stderr, "give --target=NAME, with one of: {}\n", fmt::join(names, " "));
  std::_Exit(2);
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    chosen->take(files_in(data, size));
  } catch (const plait::InputError&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  Files files = files_in(data, size);
  std::string& file = files[random() % 2 == 0 ? 0 : random() % files.size()];
  if (random() % 4 == 0 || !plait::fuzz::mutate_structure(file, random))
    plait::fuzz::mutate_bytes(file, most);
  const std::string input = fmt::to_string(fmt::join(files, kNextFile)).substr(0, most);
  std::ranges::copy(input, data);
  return input.size();
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
