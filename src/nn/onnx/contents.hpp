// Strings and maps, which the IR has no types for. A string is an int64 position in the model's list of them,
// and ZipMap's maps are the rows of a matrix. So only operators that move or compare elements may read them.
#pragma once

#include <map>

#include "nn/onnx/schedule.hpp"

namespace plait::nn::onnx {

/// What the elements of a value stand for.
struct Contents {
  bool is_text = false;  ///< With keys, it is about those.
  Shape keys{};          ///< If it is a sequence of maps.
};

/// The values that are not plain numbers. Sets each step's `reads_text`, and refuses a step that would take
/// such a value for numbers.
std::map<Slot, Contents> find_contents(Schedule& schedule);

}  // namespace plait::nn::onnx
