// Reductions of integers and bools along rows. They are exact, so their order is free.
#include "kernels/integer_fold.hpp"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_fold.cpp"
#include <hwy/foreach_target.h>

#include "kernels/plain_loop-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using Kind = ops::Reduce::Kind;

/// `Result` is `T`, or bool for bytes of which any but zero is true.
template <Kind kKind, class T, class Result = T>
void fold_rows(Rows<const std::byte> terms, std::byte* totals, std::int64_t rows, std::int64_t columns) {
  constexpr T kNeutral = kKind == Kind::min ? std::numeric_limits<T>::max() : std::numeric_limits<T>::min();
  const auto combine = [](T a, T b) PLAIT_INLINE -> T {
    if constexpr (kKind == Kind::sum) return a + b;
    return kKind == Kind::min ? std::min(a, b) : std::max(a, b);
  };
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* const from = reinterpret_cast<const T*>(terms.data) + row * terms.pitch;
    Vec<T> vector = splat(kNeutral);
    std::int64_t i = 0;
    for (; i + kLanes<T> <= columns; i += kLanes<T>) {
      if constexpr (kKind == Kind::sum) vector = hn::Add(vector, load(from + i));
      if constexpr (kKind == Kind::min) vector = hn::Min(vector, load(from + i));
      if constexpr (kKind == Kind::max) vector = hn::Max(vector, load(from + i));
    }
    T lanes[kLanes<T>];
    store(vector, lanes);
    T total = kNeutral;
    PLAIT_INDEPENDENT for (std::int64_t lane = 0; lane < kLanes<T>; ++lane) total =
        combine(total, lanes[lane]);
    for (; i < columns; ++i) total = combine(total, from[i]);
    plait::store(totals, row, static_cast<Result>(total));
  }
}

template <Kind kKind>
FoldKernel find_extreme(DType dtype) {
  switch (dtype) {
    case DType::boolean: return fold_rows<kKind, std::uint8_t, bool>;
    case DType::uint8: return fold_rows<kKind, std::uint8_t>;
    case DType::int32: return fold_rows<kKind, std::int32_t>;
    case DType::int64: return fold_rows<kKind, std::int64_t>;
    default: return nullptr;
  }
}

FoldKernel find_fold(Kind kind, DType dtype) {
  if (kind == Kind::min) return find_extreme<Kind::min>(dtype);
  if (kind == Kind::max) return find_extreme<Kind::max>(dtype);
  if (kind != Kind::sum || !is_integer(dtype)) return nullptr;
  // Sums wrap round, so the sign makes no difference.
  if (size_of(dtype) == 8) return fold_rows<Kind::sum, std::uint64_t>;
  return size_of(dtype) == 4 ? fold_rows<Kind::sum, std::uint32_t> : nullptr;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(find_fold);
FoldKernel integer_fold_kernel(ops::Reduce::Kind kind, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_fold)(kind, dtype);
}

}  // namespace plait::cpu
#endif
