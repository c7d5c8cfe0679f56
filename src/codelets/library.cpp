#include "codelets/library.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cfenv>
#include <cstdlib>
#include <filesystem>

#include "base/fail.hpp"
#include "codelets/describe.hpp"
#include "codelets/type_name.hpp"
#include "codelets/variables.hpp"

namespace plait::codelets {
namespace {

[[noreturn]] void fail_to_load(std::string_view cause) {
  throw MachineError(fmt::format("cannot load the compiled codelets: {}", cause));
}

/// A file that lives in memory, so that loading needs no disk, and no other process can change the code. It
/// stays open for debuggers to read.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(memfd_create("plait-codelets", MFD_CLOEXEC)) {
    if (descriptor_ < 0) fail_to_load(std::generic_category().message(errno));
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  void append(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) fail_to_load(std::generic_category().message(errno));
      if (count > 0) bytes.remove_prefix(count);
    }
  }

  /// The loader knows a library by its path, and one that it could not unload may still hold this file's
  /// number. So the path is lengthened until it is new.
  std::string unused_path() const {
    std::error_code ignored;
    std::string folder = "/proc" / std::filesystem::read_symlink("/proc/self", ignored) / "fd/";
    for (;; folder += '/') {
      std::string path = folder + std::to_string(descriptor_);
      void* const loaded = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
      if (loaded == nullptr) return path;
      dlclose(loaded);
    }
  }

 private:
  int descriptor_;
};

std::shared_ptr<void> load(std::string_view image) {
  const auto file = std::make_shared<MemoryFile>();
  file->append(image);
  const std::string path = file->unused_path();
  // A library that was linked with -ffast-math turns off denormals in the thread that loads it.
  std::fenv_t float_mode;
  std::fegetenv(&float_mode);
  void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  std::fesetenv(&float_mode);
  if (handle == nullptr) fail_to_load(dlerror());
  return {handle, [file](void* loaded) { dlclose(loaded); }};
}

std::string demangle(const char* mangled) {
  const std::unique_ptr<char, void (*)(void*)> text(::abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr),
                                                    std::free);
  std::string name = text ? text.get() : mangled;
  constexpr std::string_view kUnnamed = "(anonymous namespace)::";
  for (std::size_t at = 0; (at = name.find(kUnnamed)) != std::string::npos;) name.erase(at, kUnnamed.size());
  return canonical_name(name).value_or(name);
}

}  // namespace

Library::Library(std::string_view image, std::shared_ptr<const VertexSource> source)
    : source_(std::move(source)) {
  const std::shared_ptr<void> handle = load(image);
  code_ = handle;
  if (const std::string mangled = source_ ? find_variable(image) : ""; !mangled.empty())
    variable_ = mangled.starts_with("_Z") ? demangle(mangled.c_str()) : mangled;
  const auto list_classes = reinterpret_cast<abi::ListClasses>(dlsym(handle.get(), "plait_classes"));
  if (list_classes == nullptr) fail_to_load("the compiler flags have hidden their list of classes");
  const abi::Take take = [](void* entries, const abi::Class* found) {
    static_cast<std::vector<Entry>*>(entries)->push_back({*found, demangle(found->mangled_name), nullptr});
  };
  list_classes(take, &entries_);
}

std::shared_ptr<const VertexClass> Library::find(const std::string& name) {
  for (Entry& entry : entries_) {
    if (name != entry.compiled.name && name != entry.compilers_name) continue;
    if (!entry.described) {
      entry.described = with_context([&] { return fmt::format("vertex class {:?}", name); },
                                     [&] { return describe(name, entry.compiled, code_); });
      entry.described->source = source_;
      entry.described->variable = variable_;
    }
    return entry.described;
  }
  return nullptr;
}

std::vector<std::string> Library::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    names.push_back(*entry.compiled.name != '\0' ? entry.compiled.name : entry.compilers_name);
  }
  return names;
}

}  // namespace plait::codelets
