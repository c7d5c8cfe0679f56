#pragma once

#include <stdexcept>

#include "plait/export.hpp"

namespace plait {

/// The base of everything that Plait throws, except std::bad_alloc and what a callback throws through it.
class PLAIT_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Bad usage, bad input, or input past a limit.
class PLAIT_API InputError : public Error {
 public:
  using Error::Error;
};

/// The machine failed: memory, a device or the disk.
class PLAIT_API MachineError : public Error {
 public:
  using Error::Error;
};

}  // namespace plait
