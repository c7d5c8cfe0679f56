#pragma once

#include "poplar/detail/handles.hpp"

namespace poplar {

/// Compiled programs, for one Engine to take.
class PLAIT_API Executable {
 public:
  Executable();
  Executable(Executable&&) noexcept;
  Executable& operator=(Executable&&) noexcept;
  ~Executable();

 private:
  friend struct detail::Access;
  std::unique_ptr<detail::Compiled> compiled_;
};

}  // namespace poplar
