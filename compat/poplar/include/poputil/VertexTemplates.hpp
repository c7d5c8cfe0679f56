#pragma once

#include "poplar/Type.hpp"

namespace poputil {

/// The name of an instance of a vertex template: `templateVertex("Scale", FLOAT, true)` is
/// "Scale<float,true>".
template <class... Arguments>
std::string templateVertex(const std::string& name, const Arguments&... arguments) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << std::boolalpha << name;
  char separator = '<';
  (void)std::initializer_list<char>{(text << separator << arguments, separator = ',')...};
  if (separator == ',') text << '>';
  return text.str();
}

}  // namespace poputil
