#include "outputs.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>
#include <system_error>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/utf8.hpp"
#include "base/write_file.hpp"
#include "console.hpp"
#include "formats/npy.hpp"

namespace plait::cli {
namespace {

constexpr std::int64_t kFewElements = 10;
/// Well within the 255 bytes that file systems allow.
constexpr std::size_t kLongestStem = 100;

std::string list_elements(const Array& array) {
  if (is_float(array.dtype())) return fmt::format("[{:.6g}]", fmt::join(to_vector<double>(array), ", "));
  if (array.dtype() == DType::uint64) return fmt::to_string(to_vector<std::uint64_t>(array));
  return fmt::to_string(to_vector<std::int64_t>(array));
}

/// Neither a path, nor hidden, nor an option.
std::string safe_stem(const std::string& name) {
  std::string stem(name.empty() ? "_" : cut_to(name, kLongestStem));
  const bool is_text = printable(stem) == stem;
  const auto is_plain = [&](unsigned char c) { return std::isalnum(c) != 0 || (is_text && c >= 0x80); };
  std::ranges::replace_if(
      stem, [&](char c) { return !is_plain(c) && c != '.' && c != '-'; }, '_');
  if (!is_plain(stem.front())) stem.front() = '_';
  return stem;
}

/// Some file systems ignore case.
std::string folded(std::string name) {
  for (char& c : name) c = static_cast<char>(std::tolower(c));
  return name;
}

}  // namespace

std::string summarize(const Array& array) {
  if (array.size() <= kFewElements) return list_elements(array);
  double least = NAN;
  double most = NAN;
  double sum = 0;
  std::int64_t numbers = 0;
  for (std::int64_t i = 0; i < array.size(); ++i) {
    const auto value = load_as<double>(array.dtype(), array.data(), i);
    if (std::isnan(value)) continue;
    least = std::fmin(least, value);
    most = std::fmax(most, value);
    sum += value;
    ++numbers;
  }
  if (numbers == 0) return "all NaN";
  return fmt::format("min {:.6g}, mean {:.6g}, max {:.6g}{}", least, sum / static_cast<double>(numbers), most,
                     numbers < array.size() ? fmt::format(", and {} NaN", array.size() - numbers) : "");
}

std::map<std::string, std::string> write_outputs(const std::filesystem::path& folder,
                                                 const std::vector<nn::Port>& ports,
                                                 const NamedArrays& outputs) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail_to_write(folder, error);

  std::map<std::string, std::string> paths;
  std::set<std::string> taken;
  for (const nn::Port& port : ports) {
    if (paths.contains(port.name)) continue;
    const std::string wanted = safe_stem(port.name);
    std::string stem = wanted;
    for (int copy = 2; !taken.insert(folded(stem)).second; ++copy) stem = fmt::format("{}-{}", wanted, copy);
    paths[port.name] = folder / (stem + ".npy");
    formats::write_npy(paths[port.name], outputs.at(port.name));
  }
  return paths;
}

}  // namespace plait::cli
