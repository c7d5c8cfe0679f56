// EXPERIMENTAL: this header may change in any release.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "plait/array.hpp"
#include "plait/experimental/fields.hpp"
#include "plait/experimental/layout.hpp"
#include "plait/export.hpp"

namespace plait::ir {

struct Type {
  DType dtype;
  Shape shape;
  bool operator==(const Type&) const = default;
};

/// An operand or result in host memory. `data` is the start of the Bag, and need not be aligned.
struct HostView {
  DType dtype;
  std::byte* data;
  const Layout* layout;
};

/// How much of one axis of an operand the results depend on. It lets work stop at a length that is known only
/// at run time.
struct Reach {
  enum class Kind : std::uint8_t {
    whole,
    /// The first n positions of the results' axis `index` need only the first n.
    aligned,
    /// Only as many positions are read as operand `index`, an int64 scalar, says.
    counted,
    /// Trailing positions that hold `fill` make no difference. The results' axis `index`, unless that is
    /// negative, is then as long as what is left.
    padded,
  };

  static Reach aligned(int axis) { return {Kind::aligned, axis}; }
  static Reach counted(std::size_t operand) { return {Kind::counted, static_cast<int>(operand)}; }
  static Reach padded(double fill, int axis = -1) { return {Kind::padded, axis, fill}; }

  Kind kind = Kind::whole;
  int index = -1;
  double fill = 0;
};

/// A pure function from tensors to tensors. Ops are immutable and shared.
class PLAIT_API Op {
 public:
  virtual ~Op() = default;

  virtual std::string name() const = 0;
  /// Every attribute that the name does not give. Ops with the same name and fields must compute the same
  /// function, since the passes merge them, and share the constants that they fold.
  virtual Fields fields() const { return {}; }
  /// The types of the results. Throws InputError, naming the broken rule, for bad operands.
  virtual std::vector<Type> infer(std::span<const Type> operands) const = 0;
  virtual double flops(std::span<const Type> /*operands*/) const { return 0; }
  /// Whether `evaluate` refuses some values, such as an index out of range. Such an op stays in its loop.
  virtual bool can_fail() const { return true; }
  /// Whether a result may take the place of an operand that has the same layout, on every device.
  virtual bool can_overwrite(std::size_t /*operand*/, std::size_t /*result*/) const { return false; }
  /// An axis that is reached `whole` cannot have a length.
  virtual Reach reach(std::span<const Type> /*operands*/, std::size_t /*operand*/, int /*axis*/) const {
    return {};
  }
  /// The plain loop that defines the op. It allocates nothing.
  virtual void evaluate(std::span<const HostView> operands, std::span<const HostView> results) const = 0;

  // These follow from the name and the fields. None depends on an address.
  bool operator==(const Op& other) const;
  /// Leaves out the content of Structures, so it is quick.
  std::size_t hash() const;
  /// 128 bits in hexadecimal, for use as a cache key.
  std::string digest() const;
};

}  // namespace plait::ir
