#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace plait {

/// The folder of the library, Python extension or program that holds Plait's code.
std::filesystem::path own_folder();

/// The file from which the code at `address` was loaded.
std::filesystem::path file_of_code(const void* address);

/// A vendor's library, loaded at run time and never unloaded, since its threads may outlive any caller.
class SharedLibrary {
 public:
  /// Stands for the process's global symbols.
  SharedLibrary();
  static bool process_has(const char* name);
  static bool is_loaded(const std::string& file);

  /// Opens the first of `files` that loads. If none does, it throws a MachineError that starts with
  /// `absence`.
  SharedLibrary(std::span<const std::string> files, const std::string& absence);

  /// Loads `file` from this library's folder, if it is there.
  void load_neighbour(const std::string& file) const;

  template <class Function>
  void find(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  std::string file_;
  void* handle_ = nullptr;
};

}  // namespace plait

// An API is a list of X(name, type). These turn it into the members of a struct, and fill them in.
#define PLAIT_DECLARE_FUNCTION(name, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
#define PLAIT_FIND_FUNCTION(name, ...) library.find(name, #name);
