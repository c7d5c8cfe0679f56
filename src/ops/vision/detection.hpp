// The last step of an object detector.
#pragma once

#include "ops/reference.hpp"

namespace plait::ops {

/// Picks the best boxes of each class that do not overlap. It takes float32 boxes [images, priors, classes,
/// 4], each as left, top, right and bottom, and their scores [images, priors, classes].
///
/// The first result has a row (image, class, score, box) for each pick, by image and then by falling score,
/// and then rows of zeros up to the most that there could be. The second is working space.
class SelectDetections final : public ir::Op {
 public:
  /// A negative count sets no limit.
  struct Rules {
    std::int64_t background;  ///< A class to leave out.
    float least_score;        ///< Only higher scores are candidates.
    std::int64_t candidates_per_class;
    float most_overlap;  ///< The most intersection over union with a better box of the class.
    float decay;         ///< While it is above 0.5, `most_overlap` shrinks by this factor with each pick.
    std::int64_t picks_per_image;
  };

  explicit SelectDetections(const Rules& rules) : rules_(rules) {}

  const Rules& rules() const { return rules_; }
  /// Holds `count` to one of the limits in Rules.
  static std::int64_t at_most(std::int64_t limit, std::int64_t count) {
    return limit < 0 ? count : std::min(limit, count);
  }

  std::string name() const override { return "select_detections"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  Rules rules_;
};

}  // namespace plait::ops
