// Element-wise formulas for `popops::map`, such as `_1 * _2 + Sqrt(_3)`.
#pragma once

#include "poplar/Type.hpp"
#include "poplar/detail/numbers.hpp"
#include "popops/ExprOp.hpp"

namespace popops {
namespace expr {

/// Each class below only makes one of these, so a copy as an Expr loses nothing.
class Expr {
 public:
  enum class Kind { constant, placeholder, cast, unary, binary, ternary };

  struct Node {
    Kind kind;
    unsigned code;       ///< The op, or the placeholder's number.
    poplar::Type type;   ///< Of a constant or a cast.
    long double number;  ///< Of a constant.
    std::vector<std::shared_ptr<const Node>> operands;
  };

  Expr(const Expr&) = default;
  Expr& operator=(const Expr&) = default;
  virtual ~Expr() = default;

  // NOLINTNEXTLINE(modernize-make-unique): C++11 has none
  std::unique_ptr<Expr> clone() const { return std::unique_ptr<Expr>(new Expr(*this)); }
  const std::shared_ptr<const Node>& node() const { return node_; }

 protected:
  explicit Expr(const Node& node) : node_(std::make_shared<const Node>(node)) {}
  template <class Op>
  Expr(Kind kind, Op op, const std::vector<std::shared_ptr<const Node>>& operands)
      : Expr({kind, static_cast<unsigned>(op), {}, 0, operands}) {}

 private:
  std::shared_ptr<const Node> node_;
};

/// Holds any expression.
class Any : public Expr {
 public:
  Any(const Expr& expression) : Expr(expression) {}
};

/// A number. It takes the type of the operand beside it, and keeps its own only if there is none.
class Const : public Expr {
 public:
  template <class T, class = poplar::detail::IfNumber<T>>
  Const(T number) : Const(number, poplar::equivalent_device_type<Stored<T>>().value) {}

 protected:
  Const(long double number, const poplar::Type& type) : Expr({Kind::constant, 0, type, number, {}}) {}

 private:
  template <class T>
  using Stored = typename std::conditional<std::is_floating_point<T>::value, float, T>::type;
};

class ConstHalf : public Const {
 public:
  ConstHalf(float number) : Const(number, poplar::HALF) {}
};

inline ConstHalf operator""_half(long double number) { return {static_cast<float>(number)}; }

/// One of the tensors that `map` is given, counted from 1.
class PlaceHolder : public Expr {
 public:
  PlaceHolder(unsigned index) : Expr(Kind::placeholder, index, {}) {}
  unsigned getIndex() const { return node()->code; }
};

// clang-format off
// NOLINTBEGIN(bugprone-throwing-static-initialization): Poplar has these globals
const PlaceHolder _1(1), _2(2), _3(3), _4(4), _5(5), _6(6), _7(7), _8(8), _9(9), _10(10);
const PlaceHolder _11(11), _12(12), _13(13), _14(14), _15(15), _16(16), _17(17), _18(18), _19(19), _20(20);
// NOLINTEND(bugprone-throwing-static-initialization)
// clang-format on

class Cast : public Expr {
 public:
  Cast(const Expr& a, const poplar::Type& type) : Expr({Kind::cast, 0, type, 0, {a.node()}}) {}
};

class UnaryOp : public Expr {
 public:
  UnaryOp(UnaryOpType op, const Expr& a) : Expr(Kind::unary, op, {a.node()}) {}
};

class BinaryOp : public Expr {
 public:
  BinaryOp(BinaryOpType op, const Expr& a, const Expr& b) : Expr(Kind::binary, op, {a.node(), b.node()}) {}
};

class TernaryOp : public Expr {
 public:
  TernaryOp(TernaryOpType op, const Expr& a, const Expr& b, const Expr& c)
      : Expr(Kind::ternary, op, {a.node(), b.node(), c.node()}) {}
};

template <UnaryOpType kOp>
struct UnaryOf : UnaryOp {
  UnaryOf(const Expr& a) : UnaryOp(kOp, a) {}
};

template <BinaryOpType kOp>
struct BinaryOf : BinaryOp {
  BinaryOf(const Expr& a, const Expr& b) : BinaryOp(kOp, a, b) {}
};

template <TernaryOpType kOp>
struct TernaryOf : TernaryOp {
  TernaryOf(const Expr& a, const Expr& b, const Expr& c) : TernaryOp(kOp, a, b, c) {}
};

using Abs = UnaryOf<UnaryOpType::ABSOLUTE>;
using Asin = UnaryOf<UnaryOpType::ASIN>;
using BitwiseNot = UnaryOf<UnaryOpType::BITWISE_NOT>;
using Cbrt = UnaryOf<UnaryOpType::CBRT>;
using Ceil = UnaryOf<UnaryOpType::CEIL>;
using Cos = UnaryOf<UnaryOpType::COS>;
using Erf = UnaryOf<UnaryOpType::ERF>;
using Exp = UnaryOf<UnaryOpType::EXPONENT>;
using Exp2 = UnaryOf<UnaryOpType::EXPONENT2>;
using Expm1 = UnaryOf<UnaryOpType::EXPONENT_MINUS_ONE>;
using Floor = UnaryOf<UnaryOpType::FLOOR>;
using GeluErf = UnaryOf<UnaryOpType::GELU_ERF>;
using Inv = UnaryOf<UnaryOpType::INVERSE>;
using IsFinite = UnaryOf<UnaryOpType::IS_FINITE>;
using IsInf = UnaryOf<UnaryOpType::IS_INF>;
using IsNaN = UnaryOf<UnaryOpType::IS_NAN>;
using Log = UnaryOf<UnaryOpType::LOGARITHM>;
using Log1p = UnaryOf<UnaryOpType::LOGARITHM_ONE_PLUS>;
using Not = UnaryOf<UnaryOpType::LOGICAL_NOT>;
using NearbyInt = UnaryOf<UnaryOpType::NEARBY_INT>;
using Neg = UnaryOf<UnaryOpType::NEGATE>;
using Round = UnaryOf<UnaryOpType::ROUND>;
using Rsqrt = UnaryOf<UnaryOpType::RSQRT>;
using Sigmoid = UnaryOf<UnaryOpType::SIGMOID>;
using Signum = UnaryOf<UnaryOpType::SIGNUM>;
using Sin = UnaryOf<UnaryOpType::SIN>;
using Sqrt = UnaryOf<UnaryOpType::SQRT>;
using Square = UnaryOf<UnaryOpType::SQUARE>;
using Tan = UnaryOf<UnaryOpType::TAN>;
using Tanh = UnaryOf<UnaryOpType::TANH>;
using Trunc = UnaryOf<UnaryOpType::TRUNC>;

using Add = BinaryOf<BinaryOpType::ADD>;
using Atan2 = BinaryOf<BinaryOpType::ATAN2>;
using BitwiseAnd = BinaryOf<BinaryOpType::BITWISE_AND>;
using BitwiseOr = BinaryOf<BinaryOpType::BITWISE_OR>;
using BitwiseXnor = BinaryOf<BinaryOpType::BITWISE_XNOR>;
using BitwiseXor = BinaryOf<BinaryOpType::BITWISE_XOR>;
using Divide = BinaryOf<BinaryOpType::DIVIDE>;
using Equal = BinaryOf<BinaryOpType::EQUAL>;
using Gt = BinaryOf<BinaryOpType::GREATER_THAN>;
using Gte = BinaryOf<BinaryOpType::GREATER_THAN_EQUAL>;
using InvStdDevToVariance = BinaryOf<BinaryOpType::INV_STD_DEV_TO_VARIANCE>;
using Lt = BinaryOf<BinaryOpType::LESS_THAN>;
using Lte = BinaryOf<BinaryOpType::LESS_THAN_EQUAL>;
using And = BinaryOf<BinaryOpType::LOGICAL_AND>;
using Or = BinaryOf<BinaryOpType::LOGICAL_OR>;
using Max = BinaryOf<BinaryOpType::MAXIMUM>;
using Min = BinaryOf<BinaryOpType::MINIMUM>;
using Mul = BinaryOf<BinaryOpType::MULTIPLY>;
using NotEqual = BinaryOf<BinaryOpType::NOT_EQUAL>;
using Pow = BinaryOf<BinaryOpType::POWER>;
using Rem = BinaryOf<BinaryOpType::REMAINDER>;
using Shl = BinaryOf<BinaryOpType::SHIFT_LEFT>;
using Shr = BinaryOf<BinaryOpType::SHIFT_RIGHT>;
using ShrSE = BinaryOf<BinaryOpType::SHIFT_RIGHT_SIGN_EXTEND>;
using Sub = BinaryOf<BinaryOpType::SUBTRACT>;
using VarianceToInvStdDev = BinaryOf<BinaryOpType::VARIANCE_TO_INV_STD_DEV>;

using Clamp = TernaryOf<TernaryOpType::CLAMP>;
/// The first operand where the third is true, and elsewhere the second.
using Select = TernaryOf<TernaryOpType::SELECT>;

inline BitwiseNot operator~(const Expr& a) { return {a}; }
inline Neg operator-(const Expr& a) { return {a}; }
inline Not operator!(const Expr& a) { return {a}; }

// NOLINTBEGIN(bugprone-macro-parentheses): these are names
#define POPOPS_OPERATOR(symbol, Name)                                          \
  inline Name operator symbol(const Expr& a, const Expr& b) { return {a, b}; } \
  template <class T, class = poplar::detail::IfNumber<T>>                      \
  Name operator symbol(const Expr& a, T b) {                                   \
    return {a, Const(b)};                                                      \
  }                                                                            \
  template <class T, class = poplar::detail::IfNumber<T>>                      \
  Name operator symbol(T a, const Expr& b) {                                   \
    return {Const(a), b};                                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

POPOPS_OPERATOR(+, Add)
POPOPS_OPERATOR(&, BitwiseAnd)
POPOPS_OPERATOR(|, BitwiseOr)
POPOPS_OPERATOR(^, BitwiseXor)
POPOPS_OPERATOR(/, Divide)
POPOPS_OPERATOR(==, Equal)
POPOPS_OPERATOR(>, Gt)
POPOPS_OPERATOR(>=, Gte)
POPOPS_OPERATOR(<, Lt)
POPOPS_OPERATOR(<=, Lte)
POPOPS_OPERATOR(&&, And)
POPOPS_OPERATOR(||, Or)
POPOPS_OPERATOR(*, Mul)
POPOPS_OPERATOR(!=, NotEqual)
POPOPS_OPERATOR(%, Rem)
POPOPS_OPERATOR(<<, Shl)
POPOPS_OPERATOR(>>, Shr)
POPOPS_OPERATOR(-, Sub)

#undef POPOPS_OPERATOR

}  // namespace expr
}  // namespace popops
