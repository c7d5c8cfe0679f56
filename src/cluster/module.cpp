#include "cluster/module.hpp"

#include <array>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/fail.hpp"
#include "base/shared_library.hpp"

namespace plait::cluster {
namespace {

std::string find_module() {
  constexpr const char* kFile = "libplait-mpi.so";
  // NOLINTNEXTLINE(concurrency-mt-unsafe): Plait never changes the environment
  if (const char* chosen = std::getenv("PLAIT_MPI_MODULE"); chosen != nullptr && *chosen != '\0')
    return chosen;
  // The module's folder is relative to the library; to the program, as built, installed or in a repaired
  // wheel; or to the Python extension, as installed or as built.
  const std::filesystem::path here = own_folder();
  for (const char* folder : {".", "../lib", PLAIT_PROGRAM_TO_LIBRARY, "../plait/lib", "lib", "../../lib"}) {
    if (std::error_code ignored; exists(here / folder / kFile, ignored)) return here / folder / kFile;
  }
  return kFile;
}

}  // namespace

std::unique_ptr<Transport> open_transport(const int* handle) {
  static OpenTransport* const open = [] {
    OpenTransport* function = nullptr;
    SharedLibrary(
        std::array{find_module()},
        "Plait's MPI module cannot be loaded; install Open MPI and METIS, and build Plait with them")
        .find(function, kOpenTransport);
    return function;
  }();
  return std::unique_ptr<Transport>(open(handle));
}

}  // namespace plait::cluster
