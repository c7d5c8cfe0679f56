// What a language binding needs to share a device, and the libraries for it, with other packages.
#pragma once

#include <string>
#include <vector>

#include "runtime/resident.hpp"

namespace plait {

/// `device` is `cuda:N`. Throws MachineError if it is not there.
runtime::AddressSpace& address_space_of(const std::string& device);

/// Names the folders in which NVIDIA's wheels may be installed.
void set_package_folders(std::vector<std::string> folders);

}  // namespace plait
