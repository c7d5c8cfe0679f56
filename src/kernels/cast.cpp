// Conversions between element types, by way of a vector of float32, or of float64 if either type is that.
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cast.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
// These targets round to float16 wrongly, and would gain nothing.
MapKernel find_cast(DType /*from*/, DType /*into*/) { return nullptr; }
#else

/// Highway's name for a type.
template <class T>
using LaneOf = std::conditional_t<std::is_same_v<T, half>, hwy::float16_t, T>;

template <class Real, class From>
HWY_INLINE Vec<Real> load_as_real(const From* from) {
  const Tag<Real> reals;
  const auto value = hn::LoadU(hn::Rebind<From, Tag<Real> >(), from);
  if constexpr (std::is_same_v<From, Real>) {
    return value;
  } else if constexpr (std::is_integral_v<From> && sizeof(From) < 4) {
    const auto whole = hn::PromoteTo(hn::Rebind<std::int32_t, Tag<Real> >(), value);
    if constexpr (sizeof(Real) == 4) {
      return hn::ConvertTo(reals, whole);
    } else {
      return hn::PromoteTo(reals, whole);
    }
  } else if constexpr (sizeof(From) == sizeof(Real)) {
    return hn::ConvertTo(reals, value);
  } else {
    return hn::PromoteTo(reals, value);
  }
}

template <class Real, class Into>
HWY_INLINE void store_real_as(Vec<Real> value, Into* into) {
  const hn::Rebind<Into, Tag<Real> > results;
  if constexpr (std::is_same_v<Into, Real>) {
    store(value, into);
  } else if constexpr (std::is_integral_v<Into>) {
    using Limits = std::numeric_limits<Into>;
    value = hn::Clamp(hn::IfThenZeroElse(hn::IsNaN(value), value), splat<Real>(Limits::min()),
                      splat<Real>(Limits::max()));
    hn::StoreU(hn::DemoteTo(results, hn::ConvertTo(Tag<std::int32_t>(), value)), results, into);
  } else {
    hn::StoreU(hn::DemoteTo(results, value), results, into);
  }
}

template <class From, class Into>
void cast(Rows<std::byte> result, const Rows<const std::byte>* arguments, std::int64_t rows,
          std::int64_t columns) {
  using Real = std::conditional_t<sizeof(From) == 8 || sizeof(Into) == 8, double, float>;
  for (std::int64_t row = 0; row < rows; ++row) {
    const From* from = reinterpret_cast<const From*>(arguments->data) + row * arguments->pitch;
    Into* into = reinterpret_cast<Into*>(result.data) + row * result.pitch;
    std::int64_t i = 0;
    for (; i + kLanes<Real> <= columns; i += kLanes<Real>) {
      store_real_as<Real>(load_as_real<Real>(reinterpret_cast<const LaneOf<From>*>(from + i)),
                          reinterpret_cast<LaneOf<Into>*>(into + i));
    }
    for (; i < columns; ++i) into[i] = convert<Into>(from[i]);
  }
}

/// The types that pictures and quantised networks come in.
template <class Real>
MapKernel find_widening(DType from) {
  switch (from) {
    case DType::int8: return cast<std::int8_t, Real>;
    case DType::uint8: return cast<std::uint8_t, Real>;
    case DType::int16: return cast<std::int16_t, Real>;
    case DType::uint16: return cast<std::uint16_t, Real>;
    case DType::int32: return cast<std::int32_t, Real>;
    default: return nullptr;
  }
}

MapKernel find_narrowing(DType into) {
  switch (into) {
    case DType::int8: return cast<float, std::int8_t>;
    case DType::uint8: return cast<float, std::uint8_t>;
    case DType::int16: return cast<float, std::int16_t>;
    case DType::uint16: return cast<float, std::uint16_t>;
    case DType::float16: return cast<float, half>;
    case DType::float64: return cast<float, double>;
    default: return nullptr;
  }
}

MapKernel find_cast(DType from, DType into) {
  if (from == DType::float32) return find_narrowing(into);
  if (into == DType::float64) return find_widening<double>(from);
  if (into != DType::float32) return nullptr;
  if (from == DType::float64) return cast<double, float>;
  return from == DType::float16 ? cast<half, float> : find_widening<float>(from);
}
#endif

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(find_cast);
MapKernel cast_kernel(DType from, DType into) { return HWY_DYNAMIC_DISPATCH(find_cast)(from, into); }

}  // namespace plait::cpu
#endif
