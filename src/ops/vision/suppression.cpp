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

/// The boxes that have been kept, in blocks whose loops the compiler makes into vector instructions. They are
/// dealt into strips along the first axis, so that a box is compared only with those nearby. Exporters keep
/// classes apart by shifting their boxes, which strips then separate.
class Winners {
 public:
  static std::int64_t bytes_for(std::int64_t boxes) {
    return (ceil_div(boxes, kBlock) + strips_for(boxes) - 1) * sizeof(Block);
  }
  static std::int64_t strips_for(std::int64_t boxes) {
    return std::clamp<std::int64_t>(boxes / kBoxesPerStrip, 1, kMostStrips);
  }

  /// Boxes begin between `from` and `to`, or else are slower.
  Winners(std::byte* room, std::int64_t strips, float from, float to)
      : unused_(reinterpret_cast<Block*>(room)),
        strip_count_(strips),
        from_(from),
        scale_(static_cast<float>(strips) / (to - from)) {}

  std::int64_t count() const { return count_; }

  void add(const Rectangle& box) {
    const float position = std::min((box.low[0] - from_) * scale_, static_cast<float>(strip_count_ - 1));
    Strip& strip = strips_.at(position > 0 ? static_cast<std::size_t>(position) : 0);
    strip.low = std::min(strip.low, box.low[0]);
    strip.high = std::max(strip.high, box.high[0]);
    const std::size_t place = strip.count++ % kBlock;
    if (place == 0) {
      *unused_ = {};  // its other boxes have no area, and so overlap nothing
      Block*& link = strip.last != nullptr ? strip.last->next : strip.first;
      link = strip.last = unused_++;
    }
    ++count_;
    Block& block = *strip.last;
    for (int axis = 0; axis < 2; ++axis) {
      block.low.at(axis).at(place) = box.low.at(axis);
      block.high.at(axis).at(place) = box.high.at(axis);
    }
    block.area.at(place) = box.area();
  }

  /// Whether the intersection over union of `box` and one of them is above `most`.
  bool overlap(const Rectangle& box, float most) const {
    if (most < 0) return count_ > 0;
    return std::ranges::any_of(std::span(strips_).first(strip_count_), [&](const Strip& strip) {
      return strip.high > box.low[0] && strip.low < box.high[0] && overlap(strip, box, most);
    });
  }

 private:
  /// Smaller strips cost more in tests and half-empty blocks than they save.
  static constexpr std::int64_t kBoxesPerStrip = 512;
  static constexpr std::int64_t kMostStrips = 64;
  static constexpr std::size_t kBlock = 16;
  using Numbers = std::array<float, kBlock>;
  struct Block {
    std::array<Numbers, 2> low;
    std::array<Numbers, 2> high;
    Numbers area;
    Block* next;
  };
  struct Strip {
    float low = INFINITY;
    float high = -INFINITY;
    Block* first = nullptr;
    Block* last = nullptr;
    std::size_t count = 0;
  };

  static bool overlap(const Strip& strip, const Rectangle& box, float most) {
    const auto [left, top] = box.low;
    const auto [right, bottom] = box.high;
    const float area = box.area();
    const auto lesser = [](float a, float b) { return a < b ? a : b; };
    const auto greater = [](float a, float b) { return a > b ? a : b; };
    for (const Block* next = strip.first; next != nullptr; next = next->next) {
      const Block& block = *next;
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

  Block* unused_;
  std::int64_t strip_count_;
  float from_;
  float scale_;
  std::array<Strip, kMostStrips> strips_{};
  std::int64_t count_ = 0;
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
    const auto rectangle = [&, image = index[0]](std::int64_t box) {
      const auto number = [&](std::int64_t i) { return get<float>(operands[0], {image, box, i}); };
      return Rectangle({number(0), number(1), number(2), number(3)}, form_.is_centred);
    };
    const std::int64_t strips = Winners::strips_for(std::min<std::int64_t>(most, end - heap));
    float from = INFINITY;
    float to = -INFINITY;
    for (const ScoredBox* each = heap; strips > 1 && each != end; ++each) {
      const float low = rectangle(each->box).low[0];
      from = std::min(from, low);
      to = std::max(to, low);
    }
    Winners winners(reinterpret_cast<std::byte*>(heap + shape[2]), strips, from, to);
    for (; end != heap && winners.count() < most; std::pop_heap(heap, end--)) {
      index[2] = heap->box;
      const Rectangle box = rectangle(index[2]);
      if (winners.overlap(box, most_overlap)) continue;
      winners.add(box);
      for (std::int64_t i = 0; i < 3; ++i) put<std::int64_t>(results[0], {rows, i}, index.at(i));
      ++rows;
    }
  });
  put<std::int64_t>(results[1], {}, rows);
}

}  // namespace plait::ops
