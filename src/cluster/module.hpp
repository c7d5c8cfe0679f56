#pragma once

#include <memory>

#include "ranks/transport.hpp"

namespace plait::cluster {

/// Loads the module that `mpi` builds, and opens a Fortran handle, or for null the world. Collective.
std::unique_ptr<Transport> open_transport(const int* handle);

}  // namespace plait::cluster
