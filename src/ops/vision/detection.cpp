#include "ops/vision/detection.hpp"

#include <tuple>

#include "base/fail.hpp"
#include "base/shape.hpp"

namespace plait::ops {
namespace {

constexpr std::int64_t kColumns = 7;

using Box = std::array<float, 4>;

/// It lives in a vector of int32.
struct Candidate {
  float score;
  std::int32_t label;
  std::int32_t prior;
  Box box;
};
constexpr std::int64_t kCandidateWords = sizeof(Candidate) / sizeof(std::int32_t);

bool is_better(const Candidate& a, const Candidate& b) {
  return std::tie(b.score, a.label, a.prior) < std::tie(a.score, b.label, b.prior);
}

float overlap(const Box& a, const Box& b) {
  const float width = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const float height = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (width <= 0 || height <= 0) return 0;
  const auto area = [](const Box& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  return width * height / (area(a) + area(b) - width * height);
}

/// Moves the best `limit` to the front, in order, and returns them.
std::span<Candidate> best(std::span<Candidate> candidates, std::int64_t limit) {
  const std::span front = candidates.first(SelectDetections::at_most(limit, std::ssize(candidates)));
  std::ranges::nth_element(candidates, candidates.begin() + std::ssize(front), is_better);
  std::ranges::sort(front, is_better);
  return front;
}

struct Image {
  const SelectDetections::Rules& rules;
  const HostView& boxes;
  const HostView& scores;
  std::int64_t index;

  Box box_of(const Candidate& candidate) const {
    const auto side = [&](int i) { return get<float>(boxes, {index, candidate.prior, candidate.label, i}); };
    return {side(0), side(1), side(2), side(3)};
  }

  std::span<Candidate> find_candidates(std::int32_t label, std::span<Candidate> space) const {
    const std::int64_t first = scores.layout->at(Index{index, 0, label});
    std::size_t count = 0;
    for (std::int32_t prior = 0; prior < scores.layout->shape[1]; ++prior) {
      const auto score = load<float>(scores.data, first + prior * scores.layout->strides[1]);
      if (score > rules.least_score) space[count++] = {score, label, prior, {}};
    }
    const std::span candidates = best(space.first(count), rules.candidates_per_class);
    for (Candidate& candidate : candidates) candidate.box = box_of(candidate);
    return candidates;
  }

  /// Moves those that no better one overlaps to the front, and counts them.
  std::int64_t suppress(std::span<Candidate> candidates) const {
    std::int64_t kept = 0;
    float threshold = rules.most_overlap;
    for (const Candidate candidate : candidates) {
      if (kept == rules.picks_per_image) break;
      const auto is_apart = [&](const Candidate& better) {
        return overlap(candidate.box, better.box) <= threshold;
      };
      if (!std::ranges::all_of(candidates.first(kept), is_apart)) continue;
      candidates[kept++] = candidate;
      if (threshold > 0.5F) threshold *= rules.decay;
    }
    return kept;
  }

  std::span<Candidate> pick(std::span<Candidate> space) const {
    std::int64_t count = 0;
    for (std::int32_t label = 0; label < scores.layout->shape[2]; ++label) {
      if (label != rules.background) count += suppress(find_candidates(label, space.subspan(count)));
    }
    return best(space.first(count), rules.picks_per_image);
  }
};

}  // namespace

Fields SelectDetections::fields() const {
  return {{"background", rules_.background},
          {"least_score", rules_.least_score},
          {"candidates_per_class", rules_.candidates_per_class},
          {"most_overlap", rules_.most_overlap},
          {"decay", rules_.decay},
          {"picks_per_image", rules_.picks_per_image}};
}

std::vector<Type> SelectDetections::infer(Types operands) const {
  expect_operands(name(), operands, 2);
  expect_same_dtype(name(), operands);
  const Shape& scores = operands[1].shape;
  if (operands[0].dtype != DType::float32 || scores.size() != 3 ||
      operands[0].shape != splice(scores, 3, 3, {4}) || scores[1] * scores[2] > INT32_MAX) {
    fail("{} needs float32 boxes [images, priors, classes, 4] and a score for each, not {} {} and {}", name(),
         operands[0].dtype, operands[0].shape, scores);
  }
  const std::int64_t survivors = scores[2] * at_most(rules_.candidates_per_class, scores[1]);
  const std::int64_t rows = rules_.picks_per_image >= 0 ? rules_.picks_per_image : survivors;
  return {{DType::float32, {element_count({scores[0], rows}), kColumns}},
          {DType::int32, {(survivors + scores[1]) * kCandidateWords}}};
}

void SelectDetections::evaluate(Views operands, Views results) const {
  const std::span space(reinterpret_cast<Candidate*>(results[1].data),
                        results[1].layout->size() / kCandidateWords);
  std::int64_t row = 0;
  const auto write = [&](const std::array<float, kColumns>& values) {
    for (std::int64_t column = 0; column < kColumns; ++column) {
      put<float>(results[0], {row, column}, values.at(column));
    }
    ++row;
  };
  for (std::int64_t index = 0; index < operands[1].layout->shape[0]; ++index) {
    const Image image{rules_, operands[0], operands[1], index};
    for (const Candidate& pick : image.pick(space)) {
      const auto [left, top, right, bottom] = pick.box;
      write(
          {static_cast<float>(index), static_cast<float>(pick.label), pick.score, left, top, right, bottom});
    }
  }
  while (row < results[0].layout->shape[0]) write({});
}

}  // namespace plait::ops
