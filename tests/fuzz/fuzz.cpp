// The entry points that libFuzzer calls. `plait_fuzz --target=NAME` passes it all other arguments.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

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

std::size_t rest_of_page(std::size_t size) { return -size % sysconf(_SC_PAGESIZE); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): libFuzzer, ASan and the linker
// name these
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

// Readers work on mapped files, where ASan would miss a read past the end that stays within the page.
void __asan_poison_memory_region(const volatile void* data, std::size_t size);
void __asan_unpoison_memory_region(const volatile void* data, std::size_t size);
decltype(mmap) __real_mmap;
decltype(munmap) __real_munmap;

void* __wrap_mmap(void* hint, std::size_t size, int protection, int flags, int file, off_t offset) {
  void* data = __real_mmap(hint, size, protection, flags, file, offset);
  if (data != MAP_FAILED && file >= 0)
    __asan_poison_memory_region(static_cast<char*>(data) + size, rest_of_page(size));
  return data;
}

int __wrap_munmap(void* data, std::size_t size) {
  __asan_unpoison_memory_region(data, size + rest_of_page(size));
  return __real_munmap(data, size);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
