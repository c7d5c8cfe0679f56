// The long tables of an ir::Structure, in the form that its fields take.
#pragma once

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <span>
#include <type_traits>
#include <vector>

#include "plait/array.hpp"

namespace plait::ops {

/// The bytes of `items`, with no copy.
template <class Items>
Array bytes_table(const Items& items) {
  using Item = std::ranges::range_value_t<Items>;
  static_assert(std::has_unique_object_representations_v<Item> || std::is_floating_point_v<Item>,
                "padding bytes hold anything, so use integer_table");
  const std::span bytes = std::as_bytes(std::span(items));
  return Array::borrow(DType::uint8, {std::ssize(bytes)}, bytes.data(), nullptr);
}

/// The integers of `row(item)` for each of `items`, end to end.
template <class Items, class Row>
Array integer_table(const Items& items, const Row& row) {
  std::vector<std::int64_t> integers;
  for (const auto& item : items) std::ranges::copy(row(item), std::back_inserter(integers));
  return Array::from({std::ssize(integers)}, integers);
}

}  // namespace plait::ops
