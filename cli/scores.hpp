// Outputs that score classes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "console.hpp"
#include "plait/array.hpp"

namespace plait::cli {

/// `output` as [rows, classes], if it is floats of that shape but for extents of 1 at either end.
std::optional<Array> as_scores(const Array& output);

/// The `count` best classes of each row. `labels` are used if there is one for each class.
Result best_classes(const Array& scores, std::size_t count, const std::vector<std::string>& labels);

}  // namespace plait::cli
