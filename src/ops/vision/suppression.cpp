#include "ops/vision/suppression.hpp"

#include <algorithm>
#include <array>
#include <vector>

namespace plait::ops {
namespace {

struct Rectangle {
  /// Either two opposite corners, or the centre and the size.
  Rectangle(std::span<const float> numbers, bool is_centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = numbers[axis];
      const float b = numbers[2 + axis];
      low.at(axis) = is_centred ? a - b / 2 : std::min(a, b);
      high.at(axis) = is_centred ? a + b / 2 : std::max(a, b);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  std::array<float, 2> low{};
  std::array<float, 2> high{};
};

/// The boxes that have been kept, in blocks whose loops the compiler makes into vector instructions.
class Winners {
 public:
  void add(const Rectangle& box) {
    const std::size_t place = count_++ % kBlock;
    if (place == 0) blocks_.emplace_back();  // its other boxes have no area, and so overlap nothing
    Block& block = blocks_.back();
    for (int axis = 0; axis < 2; ++axis) {
      block.low.at(axis).at(place) = box.low.at(axis);
      block.high.at(axis).at(place) = box.high.at(axis);
    }
    block.area.at(place) = box.area();
  }

  /// Whether the intersection over union of `box` and one of them is above `most`.
  bool overlap(const Rectangle& box, float most) const {
    if (most < 0) return count_ > 0;
    const auto [left, top] = box.low;
    const auto [right, bottom] = box.high;
    const float area = box.area();
    const auto lesser = [](float a, float b) { return a < b ? a : b; };
    const auto greater = [](float a, float b) { return a > b ? a : b; };
    for (const Block& block : blocks_) {
      int hits = 0;
      for (std::size_t i = 0; i < kBlock; ++i) {
        const float width = lesser(block.high[0][i], right) - greater(block.low[0][i], left);
        const float height = lesser(block.high[1][i], bottom) - greater(block.low[1][i], top);
        const float common = width * height;
        hits += static_cast<int>(width > 0) & static_cast<int>(height > 0) &
                static_cast<int>(common / (area + block.area[i] - common) > most);
      }
      if (hits > 0) return true;
    }
    return false;
  }

 private:
  static constexpr std::size_t kBlock = 16;
  using Numbers = std::array<float, kBlock>;
  struct Block {
    std::array<Numbers, 2> low;
    std::array<Numbers, 2> high;
    Numbers area;
  };

  std::vector<Block> blocks_;
  std::size_t count_ = 0;
};

}  // namespace

Shape Suppression::keep(std::span<const float> boxes, std::span<const float> scores) const {
  std::vector<std::pair<float, std::int64_t>> heap;  // a score, and the position negated
  for (std::int64_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] >= least_score) heap.emplace_back(scores[i], -i);
  }
  std::ranges::make_heap(heap);
  Shape kept;
  Winners winners;
  for (; !heap.empty() && std::ssize(kept) < most; heap.pop_back()) {
    std::ranges::pop_heap(heap);
    const std::int64_t i = -heap.back().second;
    const Rectangle box(boxes.subspan(4 * i, 4), is_centred);
    if (winners.overlap(box, most_overlap)) continue;
    kept.push_back(i);
    winners.add(box);
  }
  return kept;
}

}  // namespace plait::ops
