#include "backends/gpu/drivers/cuda_toolkit.hpp"

#include <filesystem>
#include <mutex>

#include "base/fail.hpp"
#include "base/files.hpp"

namespace plait::gpu::cuda {
namespace {

constexpr int kOldestMajor = 12;

struct PackageFolders {
  std::mutex mutex;
  std::vector<std::string> given;
};

PackageFolders& known_folders() {
  static auto* const folders = new PackageFolders;
  return *folders;
}

/// Those that were given, and the one in which pip has put Plait's own library or program.
std::vector<std::string> package_folders() {
  std::vector<std::string> folders;
  {
    const std::scoped_lock lock(known_folders().mutex);
    folders = known_folders().given;
  }
  const std::filesystem::path own = own_folder();
  if (own.parent_path().filename() == "plait") folders.push_back(own.parent_path().parent_path());
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(own.parent_path() / "lib", ignored)) {
    if (entry.path().filename().string().starts_with("python3"))
      folders.push_back(entry.path() / "site-packages");
  }
  return folders;
}

}  // namespace

void set_package_folders(std::vector<std::string> folders) {
  const std::scoped_lock lock(known_folders().mutex);
  known_folders().given = std::move(folders);
}

/// The order is NVIDIA's own. The wheels come before the system's toolkit, since a process has one library of
/// each name, and PyTorch, if it is imported later, needs the wheels' versions. Each library finds what it
/// depends on, such as cuBLASLt, beside itself.
SharedLibrary toolkit_library(std::string_view stem, std::string_view wheel, std::string_view name,
                              int newest) {
  if (newest < kOldestMajor)
    throw MachineError(
        fmt::format("the NVIDIA driver is for CUDA {}, and Plait needs {} or later", newest, kOldestMajor));
  std::vector<std::string> files;
  const auto add = [&](const std::string& folder, bool has_wheels = false) {
    for (int major = newest; major >= kOldestMajor; --major) {
      const std::string package = major == 12 ? std::string(wheel) : fmt::format("cu{}", major);
      files.push_back(fmt::format("{}{}lib{}.so.{}", folder,
                                  has_wheels ? fmt::format("/nvidia/{}/lib/", package) : "", stem, major));
    }
  };
  const auto add_under = [&](const char* variable, const char* folder) {
    if (const std::string home = environment_variable(variable); home.starts_with('/')) add(home + folder);
  };

  add("");
  std::erase_if(files, [](const std::string& file) { return !SharedLibrary::is_loaded(file); });
  for (const std::string& folder : package_folders()) add(folder, true);
  add_under("CONDA_PREFIX", "/lib/");
  add("");  // the loader's search path
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    for (const char* folder : {"/lib64/", "/lib/"}) add_under(variable, folder);
  }
  add("/usr/local/cuda/lib64/");
  // Without the absent ones, a message gives the fault of a file that is there.
  std::erase_if(files, [](const std::string& file) {
    std::error_code ignored;
    return file.starts_with('/') && !std::filesystem::exists(file, ignored);
  });
  return {files,
          fmt::format("{} was not found; install plait[cuda] with pip, or the CUDA toolkit and set CUDA_HOME",
                      name)};
}

}  // namespace plait::gpu::cuda
