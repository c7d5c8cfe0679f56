#include "ops/vision/suppression.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.hpp"
#include "base/shape.hpp"

namespace plait::ops {
namespace {

struct Rectangle {
  /// Either two opposite corners, or the centre and the size.
  Rectangle(const std::array<float, 4>& numbers, bool is_centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = numbers.at(axis);
      const float b = numbers.at(2 + axis);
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
  static std::int64_t bytes_for(std::int64_t boxes) { return ceil_div(boxes, kBlock) * sizeof(Block); }
  explicit Winners(std::byte* room) : blocks_(reinterpret_cast<Block*>(room)) {}

  std::int64_t count() const { return static_cast<std::int64_t>(count_); }

  void add(const Rectangle& box) {
    Block& block = blocks_[count_ / kBlock];
    const std::size_t place = count_++ % kBlock;
    if (place == 0) block = {};  // its other boxes have no area, and so overlap nothing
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
    for (const Block& block : std::span(blocks_, ceil_div(count(), kBlock))) {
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

  Block* blocks_;
  std::size_t count_ = 0;
};

/// The better candidate is the greater.
struct ScoredBox {
  bool operator<(const ScoredBox& other) const {
    return score != other.score ? score < other.score : box > other.box;
  }

  float score;
  std::uint32_t box;
};

}  // namespace

Fields Suppression::fields() const {
  return {
      {"capacity", form_.capacity}, {"is_centred", form_.is_centred}, {"has_threshold", form_.has_threshold}};
}

std::vector<Type> Suppression::infer(Types operands) const {
  expect_operands(name(), operands, 5);
  const Shape& scores = operands[1].shape;
  if (scores.size() != 3 || operands[0].shape != Shape{scores[0], scores[2], 4} || scores[2] > UINT32_MAX) {
    fail("it needs boxes [batch, count, 4] and scores [batch, classes, count], not {} and {}",
         operands[0].shape, scores);
  }
  if (operands[0].dtype != DType::float32 || operands[1].dtype != DType::float32)
    fail("boxes and scores must be float32");
  const Type real{DType::float32, {}};
  if (operands[2] != Type{DType::int64, {}} || operands[3] != real || operands[4] != real)
    fail("the limit must be one int64, and each threshold one float32");
  const std::int64_t room = scores[2] * std::int64_t{sizeof(ScoredBox)} + Winners::bytes_for(form_.capacity);
  return {{DType::int64, {element_count({scores[0], scores[1], form_.capacity}), 3}},
          {DType::int64, {}},
          {DType::uint8, {room}}};
}

Reach Suppression::reach(Types /*operands*/, std::size_t operand, int axis) const {
  if (axis != (operand == 0 ? 1 : 2)) return {};
  return Reach::padded(NAN);  // which passes no threshold
}

void Suppression::evaluate(Views operands, Views results) const {
  const Shape& shape = operands[1].layout->shape;
  const std::int64_t most = std::min(get<std::int64_t>(operands[2], {}), form_.capacity);
  const auto most_overlap = get<float>(operands[3], {});
  const auto threshold = get<float>(operands[4], {});
  auto* const heap = reinterpret_cast<ScoredBox*>(results[2].data + results[2].layout->offset);

  std::int64_t rows = 0;
  for_each_index(std::span(shape).first(shape[2] > 0 ? 2 : 3), [&](Index index) {
    ScoredBox* end = heap;
    for (std::uint32_t box = 0; box < shape[2]; ++box) {
      index[2] = box;
      const auto score = get<float>(operands[1], index);
      if (form_.has_threshold ? score > threshold : !std::isnan(score)) *end++ = {score, box};
    }
    std::make_heap(heap, end);
    Winners winners(reinterpret_cast<std::byte*>(heap + shape[2]));
    for (; end != heap && winners.count() < most; std::pop_heap(heap, end--)) {
      index[2] = heap->box;
      const auto number = [&](std::int64_t i) { return get<float>(operands[0], {index[0], index[2], i}); };
      const Rectangle box({number(0), number(1), number(2), number(3)}, form_.is_centred);
      if (winners.overlap(box, most_overlap)) continue;
      winners.add(box);
      for (std::int64_t i = 0; i < 3; ++i) put<std::int64_t>(results[0], {rows, i}, index.at(i));
      ++rows;
    }
  });
  put<std::int64_t>(results[1], {}, rows);
}

}  // namespace plait::ops
