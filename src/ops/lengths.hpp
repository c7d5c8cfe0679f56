// Ops for lengths that are known only at run time. A tensor with such a length has its capacity as its
// extent, and holds anything at all past the length. Each length is an int64 scalar operand.
#pragma once

#include <optional>

#include "ops/fused.hpp"

namespace plait::ops {

void expect_length(std::string_view op, const Type& operand);
/// The number in a scalar, brought within [0, `capacity`].
std::int64_t length_in(const HostView& scalar, std::int64_t capacity);

/// Copies the int64 lengths of some sequences, and refuses any that is not from 0 to `most`.
class CheckLengths final : public ir::Op {
 public:
  enum class Limit : std::uint8_t {
    time_steps,
    capacity,  ///< A longer one is a CapacityError.
  };

  explicit CheckLengths(std::int64_t most, Limit limit = Limit::time_steps) : most_(most), limit_(limit) {}

  std::int64_t most() const { return most_; }
  [[noreturn]] void refuse(std::int64_t length) const;

  std::string name() const override { return "check_lengths"; }
  Fields fields() const override { return {{"most", most_}, {"is_capacity", limit_ == Limit::capacity}}; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  std::int64_t most_;
  Limit limit_;
};

/// Its first operand, with `fill` past the length along `axis`. With no fill, the result may hold anything
/// there: the op then only marks how much of the operand matters.
class Mask final : public Fused {
 public:
  Mask(int axis, std::optional<double> fill) : axis_(axis), fill_(fill) {}

  int axis() const { return axis_; }
  std::optional<double> fill() const { return fill_; }

  std::string name() const override { return "mask"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  bool can_fail() const override { return false; }
  bool can_overwrite(std::size_t operand, std::size_t /*result*/) const override { return operand == 0; }
  Reach reach(Types /*operands*/, std::size_t /*operand*/, int axis) const override {
    return axis == axis_ ? Reach::counted(1) : Reach::aligned(axis);
  }
  void evaluate(Views operands, Views results) const override;
  void decompose(const Primitives& p, std::span<ir::Object* const> operands) const override;

 private:
  int axis_;
  std::optional<double> fill_;
};

/// Joins parts along `axis`, each right after the length of the one before. The operands are the parts, and
/// then their lengths. Written over its first part, as a cache of keys is, it moves only the others.
class Append final : public Fused {
 public:
  Append(int axis, std::int64_t capacity) : axis_(axis), capacity_(capacity) {}

  int axis() const { return axis_; }

  std::string name() const override { return "append"; }
  Fields fields() const override { return {{"axis", axis_}, {"capacity", capacity_}}; }
  std::vector<Type> infer(Types operands) const override;
  bool can_fail() const override { return false; }
  bool can_overwrite(std::size_t operand, std::size_t /*result*/) const override { return operand == 0; }
  Reach reach(Types operands, std::size_t operand, int axis) const override {
    return axis == axis_ ? Reach::counted(operands.size() / 2 + operand) : Reach::aligned(axis);
  }
  void evaluate(Views operands, Views results) const override;
  void decompose(const Primitives& p, std::span<ir::Object* const> operands) const override;

 private:
  int axis_;
  std::int64_t capacity_;
};

/// Moves elements between a tensor with lengths and the front of a vector, where they lie densely in
/// row-major order. The reference loop and the cpu touch no other element of the vector.
///
/// The operands are the tensor or the vector, and then the length of each of the tensor's open `axes`.
class Repack final : public Fused {
 public:
  enum class Direction : std::uint8_t { pack, unpack };

  /// `shape` is the tensor's.
  Repack(Direction direction, Shape shape, std::vector<int> axes)
      : direction_(direction), shape_(std::move(shape)), axes_(std::move(axes)) {}

  bool packs() const { return direction_ == Direction::pack; }
  const std::vector<int>& axes() const { return axes_; }

  std::string name() const override { return packs() ? "pack" : "unpack"; }
  Fields fields() const override { return {{"shape", shape_}, {"axes", axes_}}; }
  std::vector<Type> infer(Types operands) const override;
  bool can_fail() const override { return false; }
  Reach reach(Types operands, std::size_t operand, int axis) const override;
  void evaluate(Views operands, Views results) const override;
  void decompose(const Primitives& p, std::span<ir::Object* const> operands) const override;

 private:
  Direction direction_;
  Shape shape_;
  std::vector<int> axes_;
};

/// For a vector of n bools, a vector of n + 1 int64: the positions of those that are true, then anything, and
/// last their number.
class NonZero final : public Fused {
 public:
  /// `evaluate`, where only the first `length` flags may be true.
  static void list(const HostView& flags, std::int64_t length, const HostView& result);

  std::string name() const override { return "nonzero"; }
  std::vector<Type> infer(Types operands) const override;
  bool can_fail() const override { return false; }
  Reach reach(Types /*operands*/, std::size_t /*operand*/, int /*axis*/) const override {
    return Reach::padded(0);
  }
  void evaluate(Views operands, Views results) const override;
  void decompose(const Primitives& p, std::span<ir::Object* const> operands) const override;
};

}  // namespace plait::ops
