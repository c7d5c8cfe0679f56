// What `run` prints of an output.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/common/console.hpp"

namespace plait::cli {

/// An array's elements if they are few, and otherwise their range and mean.
std::string summarize(const Array& array);

/// `output` as [rows, classes], if it is floats of that shape but for extents of 1 at either end.
std::optional<Array> as_scores(const Array& output);

/// The `count` best classes of each row. `labels` are used if there is one for each class.
Result best_classes(const Array& scores, std::size_t count, const std::vector<std::string>& labels,
                    bool as_json);

}  // namespace plait::cli
