#pragma once

#include "ops/fused.hpp"

namespace plait::ops {

/// `softmax(adjust(queries * keys)) * values`, where the scores need never be stored whole.
///
/// Queries are [batch..., m, depth], keys [batch..., depth, n] and values [batch..., n, width]. The other
/// operands of each adjustment follow in turn, all [batch..., m, n]; broadcasting is in the strides. If the
/// form `has_length`, a last operand says how many of the keys count.
class Attention final : public Fused {
 public:
  /// A function of the scores and other operands: a scale, a mask, a bias by position, a soft cap.
  struct Adjustment {
    Function function;
    int slot;  ///< Which of the function's arguments the scores are.

    int other_operands() const { return arity(function) - 1; }
  };

  struct Form {
    // Applied before the product, which they may keep from overflowing.
    double query_scale = 1;
    double key_scale = 1;
    std::vector<Adjustment> adjustments{};
    /// Whether weights that are NaN, as all are in a row masked with minus infinity, become zero.
    bool clears_nan = false;
    bool has_length = false;
  };

  static constexpr std::size_t kQueries = 0;
  static constexpr std::size_t kKeys = 1;
  static constexpr std::size_t kValues = 2;
  static constexpr std::size_t kFirstOther = 3;

  explicit Attention(Form form) : form_(std::move(form)) {}

  const Form& form() const { return form_; }

  std::string name() const override { return "attention"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  Reach reach(Types operands, std::size_t operand, int axis) const override;
  void evaluate(Views operands, Views results) const override;
  void decompose(const Primitives& p, std::span<ir::Object* const> operands) const override;

 private:
  /// The adjusted score at `index`.
  template <class T>
  T score(Views operands, const Index& index) const;

  Form form_;
};

}  // namespace plait::ops
