// Conversions between element types. Most are plain loops. Highway does those that saturate, and those of
// float16.
#include <functional>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cast.cpp"
#include <hwy/foreach_target.h>

#include "kernels/plain_loop-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

template <class From, class Into>
MapKernel find_plain() {
  using Byte = std::uint8_t;
  if constexpr (std::is_same_v<From, bool>) {
    return plain_loop<std::conditional_t<std::is_same_v<Into, bool>, Byte, Into>, Byte>(
        [](Byte x) { return std::min<Byte>(x, 1); });
  } else if constexpr (std::is_same_v<Into, bool>) {
    return plain_loop<Byte, From>([](From x) { return x != 0; });
  } else {
    return plain_loop<Into, From>(std::identity());
  }
}

// The portable targets round to float16 wrongly, and would gain nothing.
constexpr bool kHasConversions = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;

/// Highway's name for a type.
template <class T>
using LaneOf = std::conditional_t<std::is_same_v<T, half>, hwy::float16_t, T>;

template <class Into, class D>
HWY_INLINE auto convert_vector(D from, hn::Vec<D> value) {
  using From = hn::TFromD<D>;
  const hn::Rebind<Into, D> into;
  if constexpr (std::is_integral_v<Into>) {
    value = hn::IfThenZeroElse(hn::IsNaN(value), value);
    if constexpr (sizeof(Into) == 1 && std::is_same_v<From, float>) {
      const auto within = at_most(splat<float>(std::numeric_limits<Into>::max()),
                                  at_least(splat<float>(std::numeric_limits<Into>::min()), value));
      return hn::BitCast(into, lowest_bytes(nearest_integers(hn::Trunc(within))));
    } else if constexpr (sizeof(Into) < 4) {
      return hn::DemoteTo(into, convert_vector<std::int32_t>(
                                    from, hn::Clamp(value, hn::Set(from, std::numeric_limits<Into>::min()),
                                                    hn::Set(from, std::numeric_limits<Into>::max()))));
    } else if constexpr (sizeof(Into) == sizeof(From)) {
      return hn::ConvertTo(into, value);
    } else {
      return hn::DemoteTo(into, value);
    }
  } else if constexpr (sizeof(Into) > sizeof(From)) {
    return hn::PromoteTo(into, value);
  } else {
    return hn::DemoteTo(into, value);
  }
}

template <class From, class Into>
void cast(Rows<std::byte> result, const Rows<const std::byte>* arguments, std::int64_t rows,
          std::int64_t columns) {
  using Wider = std::conditional_t<(sizeof(Into) > sizeof(From)), Into, From>;
  const hn::Rebind<LaneOf<From>, Tag<Wider> > sources;
  const hn::Rebind<LaneOf<Into>, Tag<Wider> > results;
  for (std::int64_t row = 0; row < rows; ++row) {
    const From* from = reinterpret_cast<const From*>(arguments->data) + row * arguments->pitch;
    Into* into = reinterpret_cast<Into*>(result.data) + row * result.pitch;
    std::int64_t i = 0;
    for (; i + kLanes<Wider> <= columns; i += kLanes<Wider>) {
      const auto value = hn::LoadU(sources, reinterpret_cast<const LaneOf<From>*>(from + i));
      hn::StoreU(convert_vector<LaneOf<Into> >(sources, value), results,
                 reinterpret_cast<LaneOf<Into>*>(into + i));
    }
    for (; i < columns; ++i) into[i] = convert<Into>(from[i]);
  }
}

template <class From, class Into>
MapKernel find_pair();

/// Two casts, of which the first changes nothing in the result.
template <class From, class Middle, class Into>
void cast_through(Rows<std::byte> result, const Rows<const std::byte>* arguments, std::int64_t rows,
                  std::int64_t columns) {
  constexpr std::int64_t kRun = 256;
  alignas(64) std::array<std::byte, kRun * sizeof(Middle)> middle;
  const Rows<const std::byte> between{middle.data()};
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t i = 0; i < columns; i += kRun) {
      const Rows<const std::byte> from{arguments->data + (row * arguments->pitch + i) * sizeof(From)};
      const std::int64_t count = std::min(kRun, columns - i);
      find_pair<From, Middle>()({middle.data()}, &from, 1, count);
      find_pair<Middle, Into>()({result.data + (row * result.pitch + i) * sizeof(Into)}, &between, 1, count);
    }
  }
}

template <class From, class Into>
MapKernel find_pair() {
  constexpr bool kHasHalf = std::is_same_v<From, half> || std::is_same_v<Into, half>;
  constexpr bool kSaturates = FloatElement<From> && !FloatElement<Into> && !std::is_same_v<Into, bool>;
  // Highway has no conversion to the wide unsigned types, and would round a double to float16 twice.
  constexpr bool kIsMissing = (kSaturates && std::is_unsigned_v<Into> && sizeof(Into) >= 4) ||
                              (std::is_same_v<From, double> && std::is_same_v<Into, half>);
  if constexpr (!kHasHalf && !kSaturates) {
    return find_plain<From, Into>();
  } else if constexpr (!kHasConversions || kIsMissing) {
    return nullptr;
  } else if constexpr (kHasHalf && !std::is_same_v<From, float> && !std::is_same_v<Into, float>) {
    return cast_through<From, float, Into>;
  } else if constexpr (std::is_same_v<From, float> && sizeof(Into) == 8) {
    return cast_through<From, double, Into>;
  } else {
    return cast<From, Into>;
  }
}

MapKernel find_cast(DType from, DType into) {
  return visit_dtype(from, [&]<class From>() {
    return visit_dtype(into, []<class Into>() { return find_pair<From, Into>(); });
  });
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(find_cast);
MapKernel cast_kernel(DType from, DType into) { return HWY_DYNAMIC_DISPATCH(find_cast)(from, into); }

}  // namespace plait::cpu
#endif
