// The messages of parity checks. Each is at most as sure as the least sure of the other cavities.
#if defined(PLAIT_KERNELS_PARITY_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_PARITY_INL_HPP_
#undef PLAIT_KERNELS_PARITY_INL_HPP_
#else
#define PLAIT_KERNELS_PARITY_INL_HPP_
#endif

#include "kernels/inference-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// A vector of checks, worked out in stages. Each stage is one long wait on the last, so a caller takes
/// several vectors through one before it begins the next.
template <class T>
class Parities : Logs<T> {
  using V = Vec<T>;
  using L = Logs<T>;
  using L::one, L::zero;

 public:
  /// The vectors of scratch that each slot needs.
  static constexpr std::int64_t kVectors = 4;

  Parities() = default;

  /// Takes in `cavity(slot)`. `sign` is the checks' value.
  template <class Cavity>
  HWY_INLINE void begin(Vectors<T> scratch, std::int64_t arity, V sign, const Cavity& cavity) {
    V least = splat(L::kInfinity);
    V next = least;
    for (std::int64_t slot = 0; slot < arity; ++slot) {
      const V log_odds = cavity(slot);
      scratch.set(slot * kVectors + kCavity, log_odds);
      next = hn::Min(next, hn::Max(least, hn::Abs(log_odds)));
      least = hn::Min(least, hn::Abs(log_odds));
      sign = hn::Xor(sign, hn::Neg(log_odds));
    }
    *this = {scratch, arity, sign, least, next};
  }

  /// Finds each bit's odds of error. Only sums need this stage and the next.
  HWY_INLINE void weigh() const {
    const Parities self = *this;  // which no store can change
    for (std::int64_t slot = 0; slot < self.arity_; ++slot) {
      const Vectors<T> row = self.row(slot);
      const V cut = hn::Add(hn::Sub(hn::Abs(row[kCavity]), self.next_), self.cut_next());
      const V odds = L::exp(hn::Neg(hn::IfThenElse(self.is_least(row), self.cut_least(), cut)));
      row.set(kOdds, hn::IfThenElseZero(L::is_finite(row[kCavity]), odds));
    }
  }

  /// Finds the Errors among each bit's others, from those before it and those after.
  HWY_INLINE void combine() const {
    const Parities self = *this;
    Errors later{one(), zero()};
    for (std::int64_t slot = self.arity_ - 1; slot >= 0; --slot) {
      const Vectors<T> row = self.row(slot);
      row.set(kEven, later.even);
      row.set(kOdd, later.odd);
      later.add(row[kOdds], slot);
    }
    Errors earlier{one(), zero()};
    for (std::int64_t slot = 0; slot < self.arity_; ++slot) {
      const Vectors<T> row = self.row(slot);
      later = {row[kEven], row[kOdd]};
      row.set(kEven, hn::MulAdd(earlier.odd, later.odd, hn::Mul(earlier.even, later.even)));
      row.set(kOdd, hn::MulAdd(earlier.odd, later.even, hn::Mul(earlier.even, later.odd)));
      earlier.add(row[kOdds], slot);
    }
  }

  /// Calls `send(slot, cavity, message)`.
  template <ops::Semiring kSemiring, class Send>
  HWY_INLINE void finish(const Send& send) const {
    const Parities self = *this;
    for (std::int64_t slot = 0; slot < self.arity_; ++slot) {
      const Vectors<T> row = self.row(slot);
      V sureness = hn::IfThenElse(self.is_least(row), self.next_, self.least_);
      if constexpr (kSemiring == ops::Semiring::sum) {
        const V taken_out = hn::IfThenElse(self.is_least(row), hn::Sub(self.next_, self.cut_next()),
                                           hn::Sub(self.least_, self.cut_least()));
        sureness = hn::IfThenElse(hn::Eq(row[kOdd], zero()), splat(L::kInfinity),
                                  hn::Add(L::log_of_ratio(row[kEven], row[kOdd]), taken_out));
      }
      const V flip = hn::And(hn::Xor(self.sign_, row[kCavity]), hn::SignBit(Tag<T>()));
      send(slot, row[kCavity], hn::Xor(sureness, flip));
    }
  }

 private:
  static constexpr std::int64_t kCavity = 0, kOdds = 1, kEven = 2, kOdd = 3;

  /// Past this, the chances of error simply add up, so a common factor can be taken out of them, and a wider
  /// gap between the two largest changes nothing. With both cut down, none that matters underflows.
  static constexpr T kSure = L::kIsSingle ? 18 : 38;

  /// The weights of an even and of an odd number of errors among some bits.
  struct Errors {
    V even;
    V odd;

    /// Each bit at most doubles them, so they need scaling back only now and then.
    HWY_INLINE void add(V odds, std::int64_t slot) {
      *this = {hn::MulAdd(odd, odds, even), hn::MulAdd(even, odds, odd)};
      if (slot % 32 == 31) *this = {one(), hn::Div(odd, even)};
    }
  };

  HWY_INLINE Parities(Vectors<T> scratch, std::int64_t arity, V sign, V least, V next)
      : scratch_(scratch), arity_(arity), sign_(sign), least_(least), next_(next) {}

  HWY_INLINE Vectors<T> row(std::int64_t slot) const { return scratch_.from(slot * kVectors); }
  HWY_INLINE Mask<T> is_least(Vectors<T> row) const { return hn::Eq(hn::Abs(row[kCavity]), least_); }
  HWY_INLINE V cut_least() const { return hn::Min(least_, splat(kSure)); }
  HWY_INLINE V cut_next() const {
    return hn::Min(hn::Add(hn::Sub(next_, least_), cut_least()), splat(2 * kSure));
  }

  Vectors<T> scratch_;
  std::int64_t arity_;
  V sign_;  // its sign bit is set if the likelier states fail the check
  V least_;
  V next_;
};

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
