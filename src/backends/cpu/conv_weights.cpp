#include "backends/cpu/conv.hpp"
#include "base/fail.hpp"

namespace plait::cpu {

template <class T>
WeightReader<T>::WeightReader(const ir::Object& weights, const ir::Object* scale)
    : bags_{&weights.bag()}, weights_(weights.layout()), copy_(copy_kernel(sizeof(T))) {
  if (scale == nullptr) return;
  bags_.push_back(&scale->bag());
  scale_ = scale->layout();
}

template <class T>
runtime::Derivation WeightReader<T>::derivation(std::string_view method) const {
  std::string recipe =
      fmt::format("{} from {} {} {}", method, weights_.shape, weights_.strides, weights_.offset);
  if (scale_) recipe += fmt::format(" times {} {}", scale_->strides, scale_->offset);
  return {recipe, bags_, 0, 0, {}};
}

template <class T>
void WeightReader<T>::read(std::span<const std::byte* const> bags, Range channels, Range features,
                           Rows<T> into, std::int64_t tap_stride) const {
  const ops::Map3 map(weights_);
  ops::for_each_index(map.extents, [&](const ops::Index& tap) {
    const std::int64_t first = weights_.offset + map.at(features.begin, tap[0], tap[1], tap[2]) +
                               channels.begin * map.channel_stride;
    copy_({bags[0] + first * sizeof(T), map.channel_stride, map.batch_stride}, as_bytes(into),
          channels.size(), features.size());
    for (std::int64_t i = 0; scale_ && i < features.size(); ++i) {
      const auto scale = load<T>(bags[1], scale_->offset + (features.begin + i) * scale_->strides[0]);
      for (std::int64_t row = 0; row < channels.size(); ++row) *into.at(row, i) *= scale;
    }
    into.data += tap_stride;
  });
}

template class WeightReader<float>;
template class WeightReader<double>;

}  // namespace plait::cpu
