// Element-wise functions, each over a block that is in the first-level cache.
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using ops::Function;

template <Function kFunction, class V>
HWY_INLINE V compute(V x) {
  if constexpr (kFunction == Function::neg) return hn::Neg(x);
  if constexpr (kFunction == Function::abs) return hn::Abs(x);
  if constexpr (kFunction == Function::sqrt) return hn::Sqrt(x);
  if constexpr (kFunction == Function::floor) return hn::Floor(x);
  if constexpr (kFunction == Function::ceil) return hn::Ceil(x);
  if constexpr (kFunction == Function::round) return hn::Round(x);
  if constexpr (kFunction == Function::exp) return exp(x);
  if constexpr (kFunction == Function::log) return log(x);
  if constexpr (kFunction == Function::tanh) return tanh(x);
  if constexpr (kFunction == Function::erf) return erf(x);
  if constexpr (kFunction == Function::sigmoid) return sigmoid(x);
  if constexpr (kFunction == Function::gelu) return gelu(x);
  if constexpr (kFunction == Function::gelu_tanh) return gelu_tanh(x);
}

template <Function kFunction, class V>
HWY_INLINE auto compute(V a, V b) {
  if constexpr (kFunction == Function::add) return hn::Add(a, b);
  if constexpr (kFunction == Function::sub) return hn::Sub(a, b);
  if constexpr (kFunction == Function::mul) return hn::Mul(a, b);
  if constexpr (kFunction == Function::div) return hn::Div(a, b);
  if constexpr (kFunction == Function::minimum) return minimum(a, b);
  if constexpr (kFunction == Function::maximum) return maximum(a, b);
  if constexpr (kFunction == Function::equal) return hn::Eq(a, b);
  if constexpr (kFunction == Function::less) return hn::Lt(a, b);
  if constexpr (kFunction == Function::less_equal) return hn::Le(a, b);
}

template <class T, class Byte>
HWY_INLINE Rows<T> typed(Rows<Byte> rows) {
  return {reinterpret_cast<T*>(rows.data), rows.pitch};
}

template <class T, Function kFunction>
void map(Rows<std::byte> result, const Rows<const std::byte>* arguments, std::int64_t rows,
         std::int64_t columns) {
  constexpr int kLast = ops::arity(kFunction) - 1;
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* a = typed<const T>(arguments[0]).at(row);
    const T* b = typed<const T>(arguments[kLast]).at(row);
    T* into = typed<T>(result).at(row);
    for_each_vector<T>(columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      if constexpr (kLast == 0) {
        store(compute<kFunction>(load(a + i, lanes)), into + i, lanes);
      } else {
        store(compute<kFunction>(load(a + i, lanes), load(b + i, lanes)), into + i, lanes);
      }
    });
  }
}

// A bool takes a byte, so a vector of floats goes with a quarter of a vector of them.
using Bools = hn::Rebind<std::uint8_t, Tag<float>>;
using Ints = Tag<std::int32_t>;

template <Function kFunction>
void compare(Rows<std::byte> result, const Rows<const std::byte>* arguments, std::int64_t rows,
             std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    const float* a = typed<const float>(arguments[0]).at(row);
    const float* b = typed<const float>(arguments[1]).at(row);
    std::uint8_t* into = typed<std::uint8_t>(result).at(row);
    for_each_vector<float>(columns, [&]<class Lanes>(std::int64_t i, Lanes lanes) PLAIT_INLINE {
      const auto holds = hn::RebindMask(Ints(), compute<kFunction>(load(a + i, lanes), load(b + i, lanes)));
      const auto bools = hn::DemoteTo(Bools(), hn::IfThenElseZero(holds, hn::Set(Ints(), 1)));
      if constexpr (std::is_same_v<Lanes, Whole>) {
        hn::StoreU(bools, Bools(), into + i);
      } else {
        store_part(Bools(), bools, into + i, lanes);
      }
    });
  }
}

void select(Rows<std::byte> result, const Rows<const std::byte>* arguments, std::int64_t rows,
            std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::uint8_t* condition = typed<const std::uint8_t>(arguments[0]).at(row);
    const float* a = typed<const float>(arguments[1]).at(row);
    const float* b = typed<const float>(arguments[2]).at(row);
    float* into = typed<float>(result).at(row);
    for_each_vector<float>(columns, [&]<class Lanes>(std::int64_t i, Lanes lanes) PLAIT_INLINE {
      hn::Vec<Bools> bools;
      if constexpr (std::is_same_v<Lanes, Whole>) {
        bools = hn::LoadU(Bools(), condition + i);
      } else {
        bools = load_part(Bools(), condition + i, lanes);
      }
      const auto fails = hn::RebindMask(Tag<float>(), hn::Eq(hn::PromoteTo(Ints(), bools), hn::Zero(Ints())));
      store(hn::IfThenElse(fails, load(b + i, lanes), load(a + i, lanes)), into + i, lanes);
    });
  }
}

template <class T>
MapKernel find_arithmetic(Function function) {
  switch (function) {
    case Function::neg: return map<T, Function::neg>;
    case Function::abs: return map<T, Function::abs>;
    case Function::sqrt: return map<T, Function::sqrt>;
    case Function::floor: return map<T, Function::floor>;
    case Function::ceil: return map<T, Function::ceil>;
    case Function::round: return map<T, Function::round>;
    case Function::add: return map<T, Function::add>;
    case Function::sub: return map<T, Function::sub>;
    case Function::mul: return map<T, Function::mul>;
    case Function::div: return map<T, Function::div>;
    case Function::minimum: return map<T, Function::minimum>;
    case Function::maximum: return map<T, Function::maximum>;
    default: return nullptr;
  }
}

MapKernel find_map(Function function, DType dtype) {
  if (dtype == DType::float64) return find_arithmetic<double>(function);
  if (dtype != DType::float32) return nullptr;
  switch (function) {
    case Function::exp: return map<float, Function::exp>;
    case Function::log: return map<float, Function::log>;
    case Function::tanh: return map<float, Function::tanh>;
    case Function::erf: return map<float, Function::erf>;
    case Function::sigmoid: return map<float, Function::sigmoid>;
    case Function::gelu: return map<float, Function::gelu>;
    case Function::gelu_tanh: return map<float, Function::gelu_tanh>;
    case Function::equal: return compare<Function::equal>;
    case Function::less: return compare<Function::less>;
    case Function::less_equal: return compare<Function::less_equal>;
    case Function::where: return select;
    default: return find_arithmetic<float>(function);
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(find_map);
MapKernel map_kernel(ops::Function function, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_map)(function, dtype);
}

}  // namespace plait::cpu
#endif
