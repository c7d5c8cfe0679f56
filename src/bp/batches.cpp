#include "bp/batches.hpp"

namespace plait::bp {

void connect_progress(Engine& engine, const Progress& progress) {
  engine.connect(kProgress, [&progress](const Array& figures) {
    if (progress)
      progress(static_cast<std::int64_t>(figures.values<double>()[0]), figures.values<double>()[1]);
  });
}

std::int64_t cases_within(double numbers, double size, std::size_t max_memory) {
  // This is a rough figure, which includes the copies that a program makes of each number.
  constexpr double kBytesPerNumber = 64;
  if (max_memory > 0) numbers = std::min(numbers, static_cast<double>(max_memory) / kBytesPerNumber);
  return static_cast<std::int64_t>(numbers / std::max(size, 1.0));
}

std::int64_t batch_width(double size, std::size_t max_memory) {
  // They are as many as fit in the L2 cache together, in whole vectors if there are enough.
  constexpr double kNumbersSideBySide = 1 << 17;
  constexpr std::int64_t kMostSideBySide = 64;
  constexpr std::int64_t kMostLanes = 8;
  const auto width =
      std::clamp<std::int64_t>(cases_within(kNumbersSideBySide, size, max_memory), 1, kMostSideBySide);
  return width < kMostLanes ? width : width / kMostLanes * kMostLanes;
}

Array row_of(const Array& rows, std::int64_t index, const Shape& shape) {
  auto* first = static_cast<std::byte*>(rows.mutable_data()) + rows.size_bytes() / rows.shape()[0] * index;
  return Array::borrow(rows.dtype(), shape, first, rows.owner());
}

}  // namespace plait::bp
