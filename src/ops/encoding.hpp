// Numbers that are stored narrow, and the products that read them as they are.
#pragma once

#include "ops/fused.hpp"
#include "ops/window.hpp"

namespace plait::ops {

/// How codes stand for float32 numbers.
struct Encoding {
  enum class Kind : std::uint8_t {
    /// `(code - zero) * scale`. The scales are float32, and the zeros float32 or of the codes' type.
    integers,
    float16,
    bfloat16,  ///< The codes are uint16.
  };

  Kind kind = Kind::integers;
  /// How many neighbours along one axis share a scale and a zero.
  std::int64_t block = 1;
  /// The bits that an integer needs, if those are fewer than a byte's.
  int bits = 8;
  /// Whether such integers fill each byte from its lowest bit, along that axis.
  bool is_packed = false;

  /// The codes, and then any scales and zeros.
  std::size_t tensors() const { return kind == Kind::integers ? 3 : 1; }
  std::int64_t per_element() const { return is_packed ? 8 / bits : 1; }
  Fields fields() const;

  /// Refuses `stored` unless they encode a tensor of `shape`, with blocks along `axis`.
  void check(Types stored, const Shape& shape, int axis) const;
  float decode(Views stored, Index index, int axis) const;
};

/// The float32 numbers of its operands, which are not packed.
class Dequantize final : public Fused {
 public:
  explicit Dequantize(const Encoding& encoding, int axis = 0) : encoding_(encoding), axis_(axis) {}

  const Encoding& encoding() const { return encoding_; }
  int axis() const { return axis_; }

  std::string name() const override { return "dequantize"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  bool can_fail() const override { return false; }
  Reach reach(Types /*operands*/, std::size_t /*operand*/, int axis) const override {
    return axis == axis_ && encoding_.block > 1 ? Reach() : Reach::aligned(axis);
  }
  void evaluate(Views operands, Views results) const override;
  void decompose(const Primitives& p, std::span<ir::Object* const> operands) const override;

 private:
  Encoding encoding_;
  int axis_;
};

/// float32 [batch..., m, k] times one encoded matrix [k, n], whose blocks lie along k.
class EncodedMatMul final : public Product {
 public:
  /// With `may_round`, a device may round each block of the left-hand side to 8 bits, or to more.
  explicit EncodedMatMul(const Encoding& encoding, bool may_round = false, Epilogue epilogue = {});

  const Encoding& encoding() const { return encoding_; }
  bool may_round() const { return may_round_; }

  std::shared_ptr<const Product> with(const Epilogue& epilogue) const override;
  int feature_axis(int rank) const override { return rank - 1; }

  std::string name() const override { return "encoded_matmul"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override { return MatMul().flops(operands); }
  Reach reach(Types operands, std::size_t operand, int axis) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  Encoding encoding_;
  bool may_round_;
};

/// A MatMul or a Conv of bytes less their zero points, plus an offset for each feature. The sums are int32,
/// and exact unless they wrap round. With a scale in the epilogue, they go on as float32.
class IntegerProduct final : public Product {
 public:
  /// The operands after the two factors: a scalar and a vector, each of its factor's type, and an int32
  /// vector.
  static constexpr std::size_t kLeftZero = 2, kRightZero = 3, kOffset = 4;

  explicit IntegerProduct(const Product& form, Epilogue epilogue = {});

  /// Null for a matmul.
  const Conv* conv() const { return dynamic_cast<const Conv*>(form_.get()); }

  std::shared_ptr<const Product> with(const Epilogue& epilogue) const override;
  int feature_axis(int rank) const override { return form_->feature_axis(rank); }

  std::string name() const override { return "integer_" + form_->name(); }
  Fields fields() const override { return form_->fields(); }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override { return form_->flops(operands); }
  Reach reach(Types operands, std::size_t operand, int axis) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  std::shared_ptr<const Product> form_;
};

/// The convolution that `instr` applies, to floats or to integers; or null.
inline const Conv* conv_of(const ir::Instr& instr) {
  const auto* integers = op_of<IntegerProduct>(instr);
  return integers != nullptr ? integers->conv() : op_of<Conv>(instr);
}

inline bool is_byte(DType dtype) { return dtype == DType::uint8 || dtype == DType::int8; }

}  // namespace plait::ops
