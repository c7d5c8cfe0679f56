#pragma once

#include "ops/reference.hpp"

namespace plait::ops {

/// Non-maximum suppression, as ONNX defines it: for each image and class, the best boxes that do not overlap
/// a better one that is kept. Ties go to the first.
///
/// The operands are float32 boxes [images, n, 4] and scores [images, classes, n], and three scalars: the
/// most boxes to keep of each class, as int64; the most overlap; and the score to pass.
///
/// The first result has a row of (image, class, box) for each box that is kept, and the second is their
/// number. The third is memory to work in.
class Suppression final : public ir::Op {
 public:
  struct Form {
    std::int64_t capacity;  ///< For each class.
    /// Whether a box is its centre and size, rather than two corners.
    bool is_centred;
    /// Whether the score to pass counts. Otherwise any number will do.
    bool has_threshold;
  };

  explicit Suppression(const Form& form) : form_(form) {}

  const Form& form() const { return form_; }

  std::string name() const override { return "suppression"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  bool can_fail() const override { return false; }
  Reach reach(Types operands, std::size_t operand, int axis) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  Form form_;
};

}  // namespace plait::ops
