#include "formats/npy_folder.hpp"

#include <algorithm>
#include <cctype>
#include <set>
#include <system_error>

#include "base/fail.hpp"
#include "base/utf8.hpp"
#include "base/write_file.hpp"
#include "formats/npy.hpp"
#include "formats/printable.hpp"
#include "formats/text.hpp"

namespace plait::formats {
namespace {

/// File systems allow names of 255 bytes.
constexpr std::size_t kLongestStem = 100;

/// The result cannot be taken for a path, a hidden file or an option.
std::string safe_stem(const std::string& name) {
  std::string stem(name.empty() ? "_" : cut_to(name, kLongestStem));
  const bool is_text = printable(stem) == stem;
  const auto is_plain = [&](unsigned char c) { return std::isalnum(c) != 0 || (is_text && c >= 0x80); };
  std::ranges::replace_if(
      stem, [&](char c) { return !is_plain(c) && c != '.' && c != '-'; }, '_');
  if (!is_plain(stem.front())) stem.front() = '_';
  return stem;
}

}  // namespace

std::map<std::string, std::string> write_npy_folder(const std::filesystem::path& folder,
                                                    const std::vector<std::string>& names,
                                                    const NamedArrays& arrays) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail_to_write(folder, error);

  std::map<std::string, std::string> paths;
  std::set<std::string> taken;  // in lower case, since some file systems ignore case
  for (const std::string& name : names) {
    if (paths.contains(name)) continue;
    const std::string wanted = safe_stem(name);
    std::string stem = wanted;
    for (int copy = 2; !taken.insert(to_lower(stem)).second; ++copy)
      stem = fmt::format("{}-{}", wanted, copy);
    paths[name] = folder / (stem + ".npy");
    write_npy(paths[name], arrays.at(name));
  }
  return paths;
}

}  // namespace plait::formats
