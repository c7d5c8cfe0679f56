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

  /// Writes all that is needed to run the programs, with their codelets compiled, and no variable's contents.
  void serialize(std::ostream& out) const;
  /// Reads what `serialize` wrote, and no further. It holds native code, so read only what you trust.
  static Executable deserialize(std::istream& in);
  static Executable deserialize(std::istream&& in) { return deserialize(in); }

 private:
  friend struct detail::Access;
  std::unique_ptr<detail::Compiled> compiled_;
};

}  // namespace poplar
