#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

/// A folder of entries, which many processes may use at once. It only saves time, so none of its failures
/// is an error.
class DiskCache {
 public:
  /// Opens the user's cache of that name; or, if that cannot be written or trusted, one that lasts as long as
  /// this process.
  static DiskCache open(std::string_view name);

  DiskCache(std::filesystem::path folder, std::uintmax_t capacity)
      : folder_(std::move(folder)), capacity_(capacity) {}

  /// Returns nothing if the entry is absent or damaged.
  std::optional<std::vector<std::string>> get(const std::string& key) const;
  /// Stores an entry. It then removes the least recently used entries until the rest fit.
  void put(const std::string& key, const std::vector<std::string>& parts) const;

 private:
  std::filesystem::path file_of(const std::string& key) const { return folder_ / (key + ".entry"); }
  void trim() const;

  std::filesystem::path folder_;
  std::uintmax_t capacity_;  ///< In bytes.
};

}  // namespace plait
