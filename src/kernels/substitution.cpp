// Triangular solves, a few rows of a supernode at a time. Those rows share each unknown that is loaded, and
// their sums hide each other's latency. Vectors run across the right-hand sides, or if there is only one,
// along long rows.
#include "kernels/substitution.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/substitution.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using Pattern = ops::TriangularPattern;

/// One unknown of all the right-hand sides: `kVectors` vectors of the tag D.
template <class D, int kVectors, bool kIsComplex>
struct Unknown {
  using Number = hn::TFromD<D>;
  static constexpr auto kWidth = static_cast<std::int64_t>(hn::MaxLanes(D()));
  static constexpr std::int64_t kNumbers = kVectors * kWidth;
  /// The numbers in a value of the matrix.
  static constexpr std::int64_t kParts = kIsComplex ? 2 : 1;
  /// So many rows keep eight sums in registers.
  static constexpr int kRows = 8 / kVectors;

  HWY_INLINE Unknown() {}  // NOLINT(modernize-use-equals-default): that would lack the target's attributes

  HWY_INLINE void load(const Number* x, std::int64_t index) {
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) vectors[v] =
        hn::LoadU(D(), x + index * kNumbers + v * kWidth);
  }

  HWY_INLINE void store(Number* x, std::int64_t index) const {
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v)
        hn::StoreU(vectors[v], D(), x + index * kNumbers + v * kWidth);
  }

  HWY_INLINE void subtract(const Number* value, const Unknown& other) {
    const auto real = hn::Set(D(), value[0]);
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) vectors[v] =
        hn::NegMulAdd(real, other.vectors[v], vectors[v]);
    if constexpr (kIsComplex) {
      const auto imaginary = hn::Set(D(), value[1]);
      vectors[0] = hn::MulAdd(imaginary, other.vectors[1], vectors[0]);
      vectors[1] = hn::NegMulAdd(imaginary, other.vectors[0], vectors[1]);
    }
  }

  hn::Vec<D> vectors[kVectors];
};

/// For one real right-hand side, takes the columns of some rows from `first` to `end`, which fill whole
/// vectors. The unknowns go through a buffer, since gathering and scattering instructions are slow.
template <int kRows, bool kIsTransposed, class T>
HWY_NOINLINE void substitute_along(const T* const* rows, const std::int32_t* indices, std::int64_t first,
                                   std::int64_t end, T* own, T* x) {
  constexpr std::int64_t kChunk = 128;
  HWY_ALIGN T buffer[kChunk];
  Vec<T> vectors[kRows];
  PLAIT_UNROLL for (int r = 0; r < kRows; ++r) vectors[r] = splat(kIsTransposed ? own[r] : 0);
  for (; first < end; first += kChunk) {
    const std::int64_t count = std::min(kChunk, end - first);
    for (std::int64_t j = 0; !kIsTransposed && j < count; j += kLanes<T>) {
      PLAIT_UNROLL for (int i = 0; i < kLanes<T>; ++i) buffer[j + i] = x[indices[first + j + i]];
    }
    for (std::int64_t j = 0; j < count; j += kLanes<T>) {
      Vec<T> other = kIsTransposed ? splat(T{0}) : load(buffer + j);
      PLAIT_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vec<T> values = load(rows[r] + first + j);
        if constexpr (kIsTransposed) {
          other = hn::MulAdd(values, vectors[r], other);
        } else {
          vectors[r] = hn::MulAdd(values, other, vectors[r]);
        }
      }
      if constexpr (kIsTransposed) store(other, buffer + j);
    }
    for (std::int64_t j = 0; kIsTransposed && j < count; j += kLanes<T>) {
      PLAIT_UNROLL for (int i = 0; i < kLanes<T>; ++i) x[indices[first + j + i]] -= buffer[j + i];
    }
  }
  if constexpr (!kIsTransposed) {
    PLAIT_UNROLL for (int r = 0; r < kRows; ++r) own[r] -= hn::GetLane(hn::SumOfLanes(Tag<T>(), vectors[r]));
  }
}

/// Does the part of a solve that `kRows` rows have. `indices` and `values` begin at the first of them, whose
/// `length` counts its own index.
template <class X, int kRows, bool kIsTransposed, class T>
HWY_INLINE void substitute_rows(const std::int32_t* indices, const T* values, std::int64_t length, T* x) {
  // Each row's values beyond the triangle that the rows make. Those within it come just before.
  const T* beyond[kRows];
  X own[kRows];
  PLAIT_UNROLL for (int r = 0; r < kRows; ++r) {
    beyond[r] = values + (kRows - 1 - r) * X::kParts;
    values += (length - 1 - r) * X::kParts;
    own[r].load(x, indices[r]);
  }
  const std::int32_t* const others = indices + kRows;
  std::int64_t count = length - kRows;
  const auto take_long_rows = [&]() PLAIT_INLINE {
    if constexpr (X::kNumbers == 1 && kRows >= 4) {
      if (count < 24) return;
      T numbers[kRows];
      PLAIT_UNROLL for (int r = 0; r < kRows; ++r) own[r].store(numbers, r);
      substitute_along<kRows, kIsTransposed>(beyond, others, count % kLanes<T>, count, numbers, x);
      PLAIT_UNROLL for (int r = 0; r < kRows; ++r) own[r].load(numbers, r);
      count %= kLanes<T>;
    }
  };
  X other;
  if constexpr (kIsTransposed) {
    PLAIT_UNROLL for (int r = 0; r < kRows; ++r) {
      PLAIT_UNROLL for (int c = r + 1; c < kRows; ++c) own[c].subtract(beyond[r] + (c - kRows) * X::kParts,
                                                                       own[r]);
    }
    take_long_rows();
    for (std::int64_t j = 0; j < count; ++j) {
      other.load(x, others[j]);
      PLAIT_UNROLL for (int r = 0; r < kRows; ++r) other.subtract(beyond[r] + j * X::kParts, own[r]);
      other.store(x, others[j]);
    }
  } else {
    // Each sum ends with the newest unknowns, so that the other terms need not wait for them.
    take_long_rows();
    for (std::int64_t j = count - 1; j >= 0; --j) {
      other.load(x, others[j]);
      PLAIT_UNROLL for (int r = 0; r < kRows; ++r) own[r].subtract(beyond[r] + j * X::kParts, other);
    }
    PLAIT_UNROLL for (int c = kRows - 1; c > 0; --c) {
      PLAIT_UNROLL for (int r = 0; r < c; ++r) own[r].subtract(beyond[r] + (c - kRows) * X::kParts, own[c]);
    }
  }
  PLAIT_UNROLL for (int r = 0; r < kRows; ++r) own[r].store(x, indices[r]);
}

/// Takes `count` rows of a supernode from the row `first`, `kRows` at a time and the rest by halves.
template <class X, int kRows, bool kIsTransposed, class T>
HWY_INLINE void substitute_supernode(const Pattern::Supernode& node, std::int64_t first, std::int64_t count,
                                     const std::int32_t* indices, const T* values, T* x) {
  for (; count >= kRows; count -= kRows, first += kIsTransposed ? kRows : 0) {
    const std::int64_t row = kIsTransposed ? first : count - kRows;
    substitute_rows<X, kRows, kIsTransposed>(indices + row, values + node.row_start(row) * X::kParts,
                                             node.length - row, x);
  }
  if constexpr (kRows > 1)
    substitute_supernode<X, kRows / 2, kIsTransposed>(node, first, count, indices, values, x);
}

template <class X, bool kIsTransposed, class T>
void substitute(const Pattern& pattern, std::int64_t task, const T* values, T* x) {
  const Pattern::Task begin = pattern.tasks[task];
  const Pattern::Task end = pattern.tasks[task + 1];
  for (std::int64_t at = begin.import; at < end.import; ++at) {
    const T* const unknown = x + pattern.imports[at] * X::kNumbers;
    for (std::int64_t i = 0; i < X::kNumbers; ++i)
      x[(pattern.unknowns + at) * X::kNumbers + i] = kIsTransposed ? 0 : unknown[i];
  }

  const Pattern::Supernode* next = pattern.supernodes.data() + (kIsTransposed ? begin : end).supernode;
  const std::int32_t* indices = pattern.indices.data() + (kIsTransposed ? begin : end).index;
  for (std::int64_t left = end.supernode - begin.supernode; left > 0; --left) {
    const Pattern::Supernode node = kIsTransposed ? *next++ : *--next;
    if (!kIsTransposed) indices -= node.length;
    const T* const own = values + node.values * X::kParts;
    if (node.width == 1) {  // as in all of an incomplete factor
      substitute_rows<X, 1, kIsTransposed>(indices, own, node.length, x);
    } else {
      substitute_supernode<X, X::kRows, kIsTransposed>(node, 0, node.width, indices, own, x);
    }
    if (kIsTransposed) indices += node.length;
  }
}

template <class X>
Substitution<typename X::Number> substitution() {
  return {X::kNumbers, substitute<X, false>, substitute<X, true>};
}

template <class T>
SubstitutionKernels<T> table() {
  using One = hn::CappedTag<T, 1>;
  return {substitution<Unknown<One, 1, false>>(), substitution<Unknown<Tag<T>, 2, false>>(),
          substitution<Unknown<One, 2, true>>(), substitution<Unknown<Tag<T>, 2, true>>()};
}

PerType<SubstitutionKernels> substitution_tables() { return {table<float>(), table<double>()}; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(substitution_tables);
PerType<SubstitutionKernels> substitution_kernels() { return HWY_DYNAMIC_DISPATCH(substitution_tables)(); }

}  // namespace plait::cpu
#endif
