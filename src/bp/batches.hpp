// What running the cases of a batch takes, whatever is asked of them.
#pragma once

#include "plait/bp.hpp"

namespace plait::bp {

/// The stream that a program tells its progress to.
inline constexpr const char* kProgress = "progress";

/// `progress` must outlive the next run.
void connect_progress(Engine& engine, const Progress& progress);

/// How many cases of `size` numbers fit in these `numbers`, and in the memory that is allowed.
std::int64_t cases_within(double numbers, double size, std::size_t max_memory);

/// How many cases of `size` numbers run side by side.
std::int64_t batch_width(double size, std::size_t max_memory);

/// One row of an Engine's output, which it keeps alive.
Array row_of(const Array& rows, std::int64_t index, const Shape& shape);

}  // namespace plait::bp
