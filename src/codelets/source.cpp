// The cache has two kinds of entry, and each is good while the files that went into it are unchanged. One
// holds preprocessed text. The other holds a library, and is keyed on that text.
#include "codelets/source.hpp"

#include <functional>

#include "base/digest.hpp"
#include "base/fail.hpp"
#include "codelets/dependencies.hpp"
#include "codelets/line_markers.hpp"
#include "codelets/stamp.hpp"
#include "codelets/stub.hpp"

namespace plait::codelets {
namespace {

namespace fs = std::filesystem;

/// An entry is the result, then a path, a kind and a stamp for each dependency.
bool is_fresh(const std::vector<std::string>& entry) {
  for (std::size_t i = 1; i + 2 < entry.size(); i += 3) {
    if (entry[i + 2] != (entry[i + 1] == "quick" ? quick_stamp : content_stamp)(entry[i])) return false;
  }
  return !entry.empty();
}

bool written_since(const fs::path& file, fs::file_time_type start) {
  std::error_code absent;
  const fs::file_time_type written = fs::last_write_time(file, absent);
  return !absent && written >= start && written <= fs::file_time_type::clock::now();
}

struct Made {
  std::string result;
  std::optional<Dependencies> dependencies;  ///< Without them, it cannot be cached.
};

std::string cached(const DiskCache& cache, const std::string& key, const std::function<Made()>& make) {
  if (auto entry = cache.get(key); entry && is_fresh(*entry)) return std::move(entry->front());

  const fs::file_time_type start = fs::file_time_type::clock::now();
  Made made = make();
  if (!made.dependencies) return std::move(made.result);
  std::vector<std::string> entry = {std::move(made.result)};
  for (const auto& [file, stamp] : *made.dependencies) {
    const bool is_quick = stamp == Stamp::quick;
    entry.insert(entry.end(),
                 {file, is_quick ? "quick" : "content", (is_quick ? quick_stamp : content_stamp)(file)});
    // A file written since the start may differ from what the compiler read, so the result is not cached.
    if (written_since(file, start)) return std::move(entry.front());
  }
  cache.put(key, entry);
  return std::move(entry.front());
}

std::string preprocess(const Code& code, const Compiler& compiler, const DiskCache& cache) {
  return cached(cache, digest({"text", compiler.identity(), code.file.native(), code.text}), [&] {
    const std::string text = compiler.preprocess(code);
    return Made{text, header_dependencies(code, compiler, text)};
  });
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

Code code_in(const std::string& source) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  return {{}, source.substr(source.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0)};
}

Source::Source(const Code& code, Compiler compiler, std::optional<DiskCache> cache)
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
  const auto make = [&] {
    std::set<std::string> stems;
    for (const ClassName& name : outline_.classes) stems.insert(name.stem());
    for (const ClassName& name : outline_.templates) stems.insert(name.stem());
    Compiler::Built built = compiler_.build(preprocessed_, stub, stems);
    Dependencies files;
    for (const std::string& file : built.linked) files.emplace(file, Stamp::quick);
    return Made{std::move(built.library), std::move(files)};
  };
  return cache_ ? cached(*cache_, digest({"library", identity_, stub}), make) : make().result;
}

}  // namespace plait::codelets
