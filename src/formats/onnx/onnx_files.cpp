#include "formats/onnx/onnx_files.hpp"

#include <algorithm>
#include <system_error>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "formats/onnx/onnx.hpp"

namespace plait::formats::onnx {
namespace {

namespace fs = std::filesystem;

bool is_within(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// Returns an empty path if `path` does not exist.
fs::path canonical_or_empty(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

}  // namespace

fs::path Files::resolve(const std::string& location) const {
  if (location.empty() || location.find('\0') != std::string::npos) {
    fail("the external data has no valid location");
  }
  const fs::path relative = location;
  if (relative.is_absolute() || std::ranges::count(relative, fs::path("..")) > 0) {
    fail("the external data '{}' is outside the model's folder; save it beside the model", location);
  }

  if (model_.is_from_memory() && !model_.path().has_parent_path())
    fail("a model that is given as bytes has no folder for its external data '{}'; give its path", location);
  const fs::path folder = model_.path().has_parent_path() ? model_.path().parent_path() : ".";
  std::error_code error;
  fs::path file = fs::canonical(folder / relative, error);
  if (error) {
    fail("cannot read the external data {}: {}; it must be copied along with the model",
         (folder / relative).string(), error.message());
  }

  // In a download cache, the model and its data are both links into one folder of blobs.
  const bool beside_real_model = file.parent_path() == canonical_or_empty(model_.path()).parent_path();
  if (!is_within(file, canonical_or_empty(folder)) && !beside_real_model) {
    fail("the external data '{}' is a link to {}, outside the model's folder; put the file itself there",
         location, file.string());
  }
  if (!fs::is_regular_file(file, error)) fail("the external data '{}' is not a regular file", location);
  return file;
}

const MappedFile& Files::external(const std::string& location) {
  const fs::path file = resolve(location);
  const auto [entry, is_new] = external_.try_emplace(file, file);
  if (is_new) size_ += entry->second.bytes().size();
  return entry->second;
}

Array Files::encode(const Shape& shape, const std::vector<std::string>& strings) {
  if (codes_.entries().empty()) codes_.insert("_Unused", kUnusedString);
  Shape codes;
  for (const std::string& text : strings)
    codes.push_back(*codes_.insert(text, std::ssize(codes_.entries())).first);
  return Array::from(shape, codes);
}

std::vector<std::string> Files::strings() const {
  std::vector<std::string> strings;
  for (const auto& [text, code] : codes_.entries()) strings.push_back(text);
  return strings;
}

void Files::count_copy(std::size_t bytes) {
  copied_ += bytes;
  if (copied_ > limits::kCopiesOfWeights * size_)
    fail("the tensors use the same external data past the limit of {} times", limits::kCopiesOfWeights);
}

}  // namespace plait::formats::onnx
