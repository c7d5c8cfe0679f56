#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/mapped_file.hpp"
#include "base/name_map.hpp"

namespace plait::formats::onnx {

/// A model's own file and those of its external data, each mapped once, and the strings that they hold.
class Files {
 public:
  explicit Files(MappedFile model) : model_(std::move(model)), size_(model_.bytes().size()) {}

  const MappedFile& model() const { return model_; }

  /// The regular file at `location` in the model's folder. A model may come from a stranger, so a
  /// location that leads anywhere else is refused.
  const MappedFile& external(const std::string& location);

  /// Counts `bytes` as copied. Refuses a total that is far more than the files hold.
  void count_copy(std::size_t bytes);

  /// The position of each of `strings` among all that have been met, as int64.
  Array encode(const Shape& shape, const std::vector<std::string>& strings);
  std::vector<std::string> strings() const;

 private:
  std::filesystem::path resolve(const std::string& location) const;

  MappedFile model_;
  std::map<std::filesystem::path, MappedFile> external_;  // by canonical path
  NameMap<std::string, std::int64_t> codes_;
  std::size_t size_;
  std::size_t copied_ = 0;
};

}  // namespace plait::formats::onnx
