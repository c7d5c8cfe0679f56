#pragma once

#include <cstdint>

namespace plait {

/// IEEE binary16, for storage. Arithmetic happens in float.
class Half {
 public:
  Half() = default;
  /// Rounds to nearest, ties to even.
  explicit Half(double value);
  operator float() const;  // NOLINT(google-explicit-constructor): widening loses nothing

 private:
  std::uint16_t bits_;
};

}  // namespace plait
