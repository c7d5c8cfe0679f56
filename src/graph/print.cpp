#include <cmath>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "graph/streams.hpp"

namespace plait::graph {
namespace {

template <class T>
std::string format_element(T value) {
  if constexpr (FloatElement<T>) {
    // Seven decimals would hide a tiny number, and invent the digits of a huge one.
    const double magnitude = std::abs(convert<double>(value));
    const bool plain = magnitude == 0 || (magnitude >= 1e-4 && magnitude < 1e8);
    return plain ? fmt::format("{:.7f}", convert<double>(value))
                 : fmt::format("{:.7e}", convert<double>(value));
  } else {
    return fmt::format("{}", value);
  }
}

void append_elements(const Array& array, std::size_t axis, std::int64_t& next, std::string& text) {
  const Shape& shape = array.shape();
  if (axis == shape.size()) {
    text +=
        visit_dtype(array.dtype(), [&]<class T>() { return format_element(load<T>(array.data(), next++)); });
    return;
  }
  const bool is_row = axis + 1 == shape.size();
  text += '[';
  for (std::int64_t i = 0; i < shape[axis]; ++i) {
    if (!is_row) text += '\n' + std::string(axis + 1, ' ');
    if (is_row && i > 0) text += ' ';
    append_elements(array, axis + 1, next, text);
  }
  text += is_row ? "]" : '\n' + std::string(axis, ' ') + ']';
}

}  // namespace

std::string format_tensor(const Array& array) {
  std::string text;
  std::int64_t next = 0;
  append_elements(array, 0, next, text);
  return text;
}

}  // namespace plait::graph
