#pragma once

#include "poplar/detail/standard.hpp"

namespace poplar {

/// A profile, good only for writing out.
class ProfileValue {
 private:
  friend class Engine;
  friend void serializeToJSON(std::ostream& out, const ProfileValue& value, bool prettyPrint);
  std::string json_ = "null";
};

inline void serializeToJSON(std::ostream& out, const ProfileValue& value, bool /*prettyPrint*/ = false) {
  out << value.json_ << '\n';
}

}  // namespace poplar
