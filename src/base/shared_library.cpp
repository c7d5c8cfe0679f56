#include "base/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include "base/fail.hpp"

namespace plait {

std::filesystem::path file_of_code(const void* address) {
  Dl_info info{};
  void* entry = nullptr;
  dladdr1(address, &info, &entry, RTLD_DL_LINKMAP);
  const std::string file = static_cast<const link_map*>(entry)->l_name;  // empty for a program
  std::error_code ignored;
  return std::filesystem::canonical(file.empty() ? "/proc/self/exe" : file, ignored);
}

std::filesystem::path own_folder() {
  return file_of_code(reinterpret_cast<void*>(&own_folder)).parent_path();
}

SharedLibrary::SharedLibrary() : file_("a library of this process"), handle_(RTLD_DEFAULT) {}

bool SharedLibrary::process_has(const char* name) { return dlsym(RTLD_DEFAULT, name) != nullptr; }

bool SharedLibrary::is_loaded(const std::string& file) {
  return dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr;
}

SharedLibrary::SharedLibrary(std::span<const std::string> files, const std::string& absence) {
  std::string first_error;
  for (const std::string& file : files) {
    handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    file_ = file;
    if (handle_ != nullptr) return;
    const char* error = dlerror();  // NOLINT(concurrency-mt-unsafe): it is per thread
    if (first_error.empty() && error != nullptr) first_error = error;
  }
  throw MachineError(fmt::format("{} ({})", absence, first_error));
}

void SharedLibrary::load_neighbour(const std::string& file) const {
  dlopen((file_.substr(0, file_.rfind('/') + 1) + file).c_str(), RTLD_NOW | RTLD_LOCAL);
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) throw MachineError(fmt::format("{} is too old: it lacks {}", file_, name));
  return address;
}

}  // namespace plait
