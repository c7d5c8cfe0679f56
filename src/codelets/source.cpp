// The cache has two kinds of entry. One holds preprocessed text, and is good while the files that went into
// it are unchanged. The other holds a library, and is keyed on that text.
#include "codelets/source.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "codelets/archive.hpp"
#include "codelets/line_markers.hpp"
#include "codelets/stamp.hpp"
#include "codelets/stub.hpp"

namespace plait::codelets {
namespace {

namespace fs = std::filesystem;

/// Each file that decides the text, and whether it is a system header. Among them are the places where a new
/// header would be found instead of one that was.
std::map<std::string, bool> dependencies(const Code& code, const Compiler& compiler,
                                         std::string_view preprocessed) {
  const std::map<std::string, bool> includes = trace_origins(preprocessed).includes;
  std::vector<fs::path> folders = compiler.include_folders();
  folders.push_back(code.file.parent_path());

  std::map<std::string, bool> files = includes;
  if (!code.file.empty()) files.emplace(code.file, false);
  for (const auto& [file, is_system] : includes) {
    if (is_system) continue;
    for (const fs::path& found_in : folders) {
      const fs::path name = fs::path(file).lexically_relative(found_in);
      if (name.empty() || *name.begin() == "..") continue;
      for (const fs::path& folder : folders) files.emplace(folder / name, false);
    }
  }
  return files;
}

/// An entry is the text, then a path, a kind and a stamp for each dependency.
bool is_fresh(const std::vector<std::string>& entry) {
  for (std::size_t i = 1; i + 2 < entry.size(); i += 3) {
    if (entry[i + 2] != (entry[i + 1] == "system" ? quick_stamp : content_stamp)(entry[i])) return false;
  }
  return !entry.empty();
}

bool written_since(const fs::path& file, fs::file_time_type start) {
  std::error_code absent;
  const fs::file_time_type written = fs::last_write_time(file, absent);
  return !absent && written >= start && written <= fs::file_time_type::clock::now();
}

std::string preprocess(const Code& code, const Compiler& compiler, const Cache& cache) {
  const std::string key = digest({"text", compiler.identity(), code.file.native(), code.text});
  if (auto entry = cache.get(key); entry && is_fresh(*entry)) return std::move(entry->front());

  const fs::file_time_type start = fs::file_time_type::clock::now();
  std::vector<std::string> entry = {compiler.preprocess(code)};
  for (const auto& [file, is_system] : dependencies(code, compiler, entry.front())) {
    entry.insert(entry.end(),
                 {file, is_system ? "system" : "user", (is_system ? quick_stamp : content_stamp)(file)});
    // The stamp may not be of what the compiler read.
    if (written_since(file, start)) return std::move(entry.front());
  }
  cache.put(key, entry);
  return std::move(entry.front());
}

}  // namespace

Code code_in(const MappedFile& file) {
  if (file.bytes().find('\0') != std::string_view::npos) {
    fail("{}: this is neither C++ in UTF-8 nor a file made by `plait codelets`", file.path().string());
  }
  // A pipe cannot be read again, so its text is treated as a string.
  std::error_code ignored;
  const bool is_regular = fs::is_regular_file(file.path(), ignored);
  return {is_regular ? fs::absolute(file.path()) : fs::path(), std::string(file.bytes())};
}

Source::Source(const Code& code, Compiler compiler, std::optional<Cache> cache)
    : compiler_(std::move(compiler)),
      cache_(std::move(cache)),
      preprocessed_(cache_ ? preprocess(code, compiler_, *cache_) : compiler_.preprocess(code)),
      identity_(digest({compiler_.identity(), preprocessed_})) {
  Origins origins = trace_origins(preprocessed_);
  outline_ = outline_of(origins.users_code);
  VertexSource portable{std::move(origins.marked_code), std::move(origins.embedded),
                        compiler_.options().flags, compiler_.options().checked};
  for (const auto& [file, is_system] : origins.includes) {
    if (is_system) portable.headers.push_back(file);
  }
  portable_ = std::make_shared<const VertexSource>(std::move(portable));
}

std::string Source::build(const std::vector<ClassName>& classes) const {
  const std::string stub = write_stub(classes, outline_);
  const std::string key = digest({"library", identity_, stub});
  if (auto entry = cache_ ? cache_->get(key) : std::nullopt; entry && entry->size() == 1) {
    return std::move(entry->front());
  }
  std::set<std::string> stems;
  for (const ClassName& name : outline_.classes) stems.insert(name.stem());
  for (const ClassName& name : outline_.templates) stems.insert(name.stem());
  std::string library = compiler_.build(preprocessed_, stub, stems);
  if (cache_) cache_->put(key, {library});
  return library;
}

}  // namespace plait::codelets
