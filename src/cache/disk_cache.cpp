#include "cache/disk_cache.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/files.hpp"
#include "base/write_file.hpp"
#include "cache/archive.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kCapacity = 256 << 20;  // room for some hundreds of sources

std::optional<fs::path> users_folder(std::string_view name) {
  if (const fs::path chosen = environment_variable("PLAIT_CACHE_DIR"); !chosen.empty()) {
    return chosen / name;
  }
  if (const fs::path caches = environment_variable("XDG_CACHE_HOME"); caches.is_absolute()) {
    return caches / "plait" / name;
  }
  if (const fs::path home = environment_variable("HOME"); home.is_absolute()) {
    return home / ".cache/plait" / name;
  }
  return std::nullopt;
}

/// Entries are code that this process will run, so nobody else may be able to write them.
bool prepare(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status {};
  return stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 && access(folder.c_str(), R_OK | W_OK | X_OK) == 0;
}

/// Whether the file is an entry, or the draft of one whose writer was killed.
bool is_ours(const fs::path& file) {
  return file.extension() == ".entry" || file.filename().string().starts_with(".plait-");
}

/// fs::directory_iterator would end the process if memory ran out.
std::vector<fs::path> files_in(const fs::path& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (listing == nullptr) return {};
  std::vector<fs::path> files;
  while (const dirent* entry = readdir(listing.get())) files.push_back(folder / entry->d_name);
  return files;
}

}  // namespace

DiskCache DiskCache::open(std::string_view name) {
  if (const auto folder = users_folder(name); folder && prepare(*folder)) return {*folder, kCapacity};
  static const TemporaryFolder fallback;
  // A forked child that exits takes the folder with it, and then anyone could make another by that name.
  if (!prepare(fallback.path())) throw MachineError(fallback.path().string() + " is no longer usable");
  return {fallback.path(), kCapacity};
}

std::optional<std::vector<std::string>> DiskCache::get(const std::string& key) const {
  const fs::path file = file_of(key);
  const std::optional<std::string> bytes = read_file(file);
  if (!bytes) return std::nullopt;
  std::optional<std::vector<std::string>> parts = unpack_archive(*bytes);
  if (!parts || parts->empty() || parts->back() != key) return std::nullopt;
  parts->pop_back();
  utimensat(AT_FDCWD, file.c_str(), nullptr, 0);
  return parts;
}

void DiskCache::put(const std::string& key, const std::vector<std::string>& parts) const {
  std::vector<std::string> labelled = parts;
  labelled.push_back(key);
  try {
    write_file(file_of(key), {pack_archive(labelled)});
  } catch (const Error&) {
    return;
  }
  trim();
}

void DiskCache::trim() const {
  struct Entry {
    fs::file_time_type used;
    std::uintmax_t size;
    fs::path file;
  };
  std::vector<Entry> entries;
  std::error_code gone;
  for (const fs::path& file : files_in(folder_)) {
    Entry entry = {fs::last_write_time(file, gone), fs::file_size(file, gone), file};
    if (!gone && is_ours(file)) entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  std::uintmax_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.size;
    if (total > capacity_) fs::remove(entry.file, gone);
  }
}

}  // namespace plait
