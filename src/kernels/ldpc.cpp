#include "kernels/ldpc.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/interruption.hpp"
#include "base/shape.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ldpc.cpp"
#include <hwy/foreach_target.h>

#include "kernels/ldpc_frames-inl.hpp"
#include "kernels/ldpc_rules-inl.hpp"
#include "kernels/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using Layer = ops::TannerGraph::Layer;
/// A bit for each lane.
using LaneSet = std::uint32_t;

template <class T>
inline constexpr LaneSet kAllLanes = ~LaneSet{0} >> (32 - kLanes<T>);

template <class T>
HWY_INLINE LaneSet negative_lanes(Vec<T> values) {
  const Tag<hwy::MakeSigned<T>> integers;
  std::uint8_t bytes[8] = {};
  hn::StoreMaskBits(integers, hn::Lt(hn::BitCast(integers, values), hn::Zero(integers)), bytes);
  LaneSet lanes = 0;
  std::memcpy(&lanes, bytes, sizeof lanes);
  return lanes;
}

template <class T>
HWY_INLINE hn::Mask<Tag<T>> mask_of(LaneSet lanes) {
  std::uint8_t bytes[8] = {};
  std::memcpy(bytes, &lanes, sizeof lanes);
  return hn::LoadMaskBits(Tag<T>(), bytes);
}

template <class T>
HWY_INLINE Vec<T> ones_in(LaneSet lanes) {
  return hn::VecFromMask(Tag<T>(), mask_of<T>(lanes));
}

/// The frames in the lanes of a decoder, with a vector of posteriors for each bit.
template <class T>
class FrameLanes {
 public:
  FrameLanes(const DecodeJob& job, ops::Carver& memory)
      : job_(&job),
        graph_(job.op->graph().get()),
        frames_(job, memory),
        posteriors_(memory.take<T>(round_up(graph_->bit_count(), kLanes<T>) * kLanes<T>)),
        signs_(memory.take<LaneSet>(graph_->bit_count())),
        parities_(memory.take<LaneSet>(graph_->check_count())) {
    for (T*& row : rows_) row = frames_.take_row(memory);
  }

  T* posteriors() const { return posteriors_; }
  /// The lanes in which each row of the matrix must be odd.
  const LaneSet* parities() const { return parities_; }
  /// The lanes whose frames have had an iteration.
  LaneSet begun() const { return begun_; }

  /// Gives each idle lane a frame, while any are left. Returns whether any lane has one.
  HWY_NOINLINE bool refill() {
    const bool is_first = std::exchange(is_first_, false);
    if (is_first) std::fill_n(parities_, graph_->check_count(), 0);
    std::array<const T*, kLanes<T>> rows{};
    LaneSet fresh = 0;
    for (LaneSet idle = ~busy_ & kAllLanes<T>; idle != 0; idle &= idle - 1) {
      const int lane = std::countr_zero(idle);
      rows[lane] = frames_.begin(lanes_[lane], rows_[std::popcount(fresh)]);
      if (rows[lane] == nullptr) break;
      fresh |= LaneSet{1} << lane;
      if (const std::uint8_t* syndrome = frames_.syndrome_of(lanes_[lane].index))
        set_parities(lane, syndrome);
    }
    if (fresh != 0) {
      // Lanes that never get a frame take a copy of one, since stray bytes might be slow numbers.
      std::ranges::replace(rows, nullptr, rows[std::countr_zero(fresh)]);
      load_posteriors(rows, is_first ? kAllLanes<T> : fresh);
    }
    busy_ |= fresh;
    begun_ &= ~fresh;
    return busy_ != 0;
  }

  /// Counts `iterations` more, and ends the frames that meet their checks or have had enough.
  HWY_NOINLINE void retire(std::int64_t iterations) {
    begun_ = kAllLanes<T>;
    const LaneSet failing = failing_lanes();
    for (LaneSet left = busy_; left != 0; left &= left - 1) {
      const int lane = std::countr_zero(left);
      const bool is_satisfied = (failing >> lane & 1) == 0;
      lanes_[lane].iterations += iterations;
      if (!is_satisfied && lanes_[lane].iterations < job_->op->settings().max_iter) continue;
      write_bits(signs_, graph_->bit_count(), lane, job_->bits.at(lanes_[lane].index));
      frames_.end(lanes_[lane], is_satisfied, posteriors_ + lane, kLanes<T>);
      busy_ ^= LaneSet{1} << lane;
    }
  }

 private:
  void set_parities(int lane, const std::uint8_t* HWY_RESTRICT syndrome) {
    LaneSet* HWY_RESTRICT const parities = parities_;
    for (std::int64_t row = 0, rows = graph_->check_count(); row < rows; ++row)
      parities[row] = (parities[row] & ~(LaneSet{1} << lane)) | LaneSet{syndrome[row]} << lane;
  }

  static void write_bits(const LaneSet* signs, std::int64_t count, int lane,
                         std::uint8_t* HWY_RESTRICT bits) {
    for (std::int64_t bit = 0; bit < count; ++bit) bits[bit] = signs[bit] >> lane & 1;
  }

  void load_posteriors(const std::array<const T*, kLanes<T>>& rows, LaneSet lanes) {
    const auto is_taken = mask_of<T>(lanes);
    T* into = posteriors_;
    for (std::int64_t first = 0, bits = graph_->bit_count(); first < bits; first += kLanes<T>) {
      Vec<T> square[kLanes<T>];
      for (int i = 0; i < kLanes<T>; ++i) square[i] = load(rows[i] + first);
      transpose_square<T>(square);
      for (int i = 0; i < kLanes<T>; ++i, into += kLanes<T>)
        store(hn::IfThenElse(is_taken, square[i], load(into)), into);
    }
  }

  /// It also gathers the signs, which are far smaller than the posteriors and so quicker to look up.
  LaneSet failing_lanes() const {
    LaneSet* const signs = signs_;
    for (std::int64_t bit = 0, bits = graph_->bit_count(); bit < bits; ++bit)
      signs[bit] = negative_lanes<T>(load(posteriors_ + bit * kLanes<T>));
    LaneSet failing = ~busy_;
    for (const Layer& layer : graph_->layers) {
      for (std::int64_t i = 0; i < layer.checks && ~failing != 0; ++i) {
        LaneSet parity = parities_[graph_->rows[layer.first_check + i]];
        const std::int32_t* bit = graph_->edges.data() + layer.first_edge + i;
        for (std::int64_t k = 0; k < layer.degree; ++k) parity ^= signs[bit[k * layer.checks]];
        failing |= parity;
      }
    }
    return failing;
  }

  const DecodeJob* job_;
  const ops::TannerGraph* graph_;
  Frames<T> frames_;
  T* posteriors_;
  LaneSet* signs_;
  LaneSet* parities_;
  std::array<T*, kLanes<T>> rows_{};
  std::array<typename Frames<T>::Frame, kLanes<T>> lanes_{};
  LaneSet busy_ = 0;
  LaneSet begun_ = 0;
  bool is_first_ = true;
};

template <class Rule, class T = Rule::Number>
HWY_NOINLINE void iterate(const Rule rule, const ops::TannerGraph& graph, const FrameLanes<T>& lanes,
                          T* messages) {
  const Vec<T> has_sent = ones_in<T>(lanes.begun());
  T* const posteriors = lanes.posteriors();
  const LaneSet* const parities = lanes.parities();
  for (const Layer layer : graph.layers) {
    const std::int32_t* const rows = graph.rows.data() + layer.first_check;
    const std::int32_t* bits = graph.edges.data() + layer.first_edge;
    for (std::int64_t i = 0; i < layer.checks; ++i, ++bits, messages += layer.degree * kLanes<T>) {
      const auto posterior = [=](std::int64_t k) { return posteriors + bits[k * layer.checks] * kLanes<T>; };
      rule.update(Checks<T, decltype(posterior)>{layer.degree, posterior, messages, has_sent,
                                                 ones_in<T>(parities[rows[i]])});
    }
  }
}

template <class Rule>
void across_frames(const DecodeJob& job, ops::Carver& memory) {
  using T = Rule::Number;
  const ops::TannerGraph& graph = *job.op->graph();
  const Rule rule(*job.op, memory);
  FrameLanes<T> lanes(job, memory);
  T* const messages = memory.take<T>(std::ssize(graph.edges) * kLanes<T>);
  const bool iterates = job.op->settings().max_iter > 0;
  while (job.frames > 0 && lanes.refill()) {
    poll_interruption();
    if (iterates) iterate(rule, graph, lanes, messages);
    lanes.retire(iterates ? 1 : 0);
  }
}

/// One frame, whose posteriors are copied to a staging area for each layer, and back.
template <class T>
class LoneFrame {
 public:
  LoneFrame(const DecodeJob& job, ops::Carver& memory)
      : job_(&job),
        graph_(job.op->graph().get()),
        frames_(job, memory),
        posteriors_(frames_.take_row(memory)) {
    std::int64_t messages = 0;
    for (const Layer& layer : graph_->layers) {
      const std::int64_t size = std::int64_t{layer.degree} * staging_pitch(layer);
      staged_ = std::max(staged_, size + kLanes<T>);
      messages += size;
    }
    staging_ = memory.take<T>(staged_);
    messages_ = memory.take<T>(messages);
    parities_ = memory.take<T>(graph_->check_count() + kLanes<T>);
  }

  T* staging() const { return staging_; }
  T* messages() const { return messages_; }
  /// Negative for the checks that must be odd.
  const T* parities(const Layer& layer) const { return parities_ + layer.first_check; }
  bool has_begun() const { return frame_.iterations > 0; }

  /// Takes the next frame, and returns whether there is one.
  HWY_NOINLINE bool begin() {
    const T* const llr = frames_.begin(frame_, posteriors_);
    if (llr == nullptr) return false;
    if (llr != posteriors_) std::copy_n(llr, graph_->bit_count(), posteriors_);
    // Spare lanes read all these, and stray bytes might be slow numbers.
    std::fill_n(posteriors_ + graph_->bit_count(), kLanes<T>, 0);
    std::fill_n(staging_, staged_, 0);
    std::fill_n(parities_, graph_->check_count() + kLanes<T>, 0);
    if (const std::uint8_t* const syndrome = frames_.syndrome_of(frame_.index)) {
      std::ranges::transform(graph_->rows, parities_,
                             [&](std::int32_t row) { return static_cast<T>(-syndrome[row]); });
    }
    return true;
  }

  /// Counts `iterations` more, and ends the frame if it meets its checks or has had enough.
  HWY_NOINLINE bool retire(std::int64_t iterations) {
    frame_.iterations += iterations;
    const bool is_satisfied = meets_checks();
    if (!is_satisfied && frame_.iterations < job_->op->settings().max_iter) return false;
    std::transform(posteriors_, posteriors_ + graph_->bit_count(), job_->bits.at(frame_.index),
                   [](T posterior) { return posterior < 0 ? 1 : 0; });
    frames_.end(frame_, is_satisfied, posteriors_, 1);
    return true;
  }

  HWY_NOINLINE void gather(std::size_t layer) const {
    T* const staging = staging_;
    const T* const posteriors = posteriors_;
    for (const auto [bit, place, length] : job_->runs[layer]) {
      for (std::int64_t i = 0; i < length; i += kLanes<T>)
        store(load(posteriors + bit + i), staging + place + i);
    }
    for_each_loose_edge(layer,
                        [=](std::int64_t bit, std::int64_t place) { staging[place] = posteriors[bit]; });
  }

  HWY_NOINLINE void scatter(std::size_t layer) const {
    const T* const staging = staging_;
    T* const posteriors = posteriors_;
    for (const auto [bit, place, length] : job_->runs[layer]) {
      std::int64_t i = 0;
      for (; i + kLanes<T> < length; i += kLanes<T>) store(load(staging + place + i), posteriors + bit + i);
      hn::BlendedStore(load(staging + place + i), hn::FirstN(Tag<T>(), length - i), Tag<T>(),
                       posteriors + bit + i);
    }
    for_each_loose_edge(layer,
                        [=](std::int64_t bit, std::int64_t place) { posteriors[bit] = staging[place]; });
  }

 private:
  /// Calls `visit(bit, place)` for each edge of a layer that has no runs.
  template <class Visit>
  HWY_INLINE void for_each_loose_edge(std::size_t index, const Visit& visit) const {
    if (!job_->runs[index].empty()) return;
    const Layer layer = graph_->layers[index];
    const std::int32_t* bits = graph_->edges.data() + layer.first_edge;
    for (std::int64_t k = 0; k < layer.degree; ++k, bits += layer.checks) {
      _Pragma("GCC unroll 4") for (std::int64_t i = 0; i < layer.checks; ++i) {
        visit(bits[i], k * staging_pitch(layer) + i);
      }
    }
  }

  bool meets_checks() const {
    for (std::size_t index = 0; index < graph_->layers.size(); ++index) {
      const Layer& layer = graph_->layers[index];
      gather(index);
      for (std::int64_t i = 0; i < layer.checks; i += kLanes<T>) {
        Vec<T> parity = load(parities(layer) + i);
        for (std::int64_t k = 0; k < layer.degree; ++k)
          parity = hn::Xor(parity, load(staging_ + k * staging_pitch(layer) + i));
        if (const LaneSet odd = negative_lanes<T>(parity);
            odd != 0 && i + std::countr_zero(odd) < layer.checks)
          return false;
      }
    }
    return true;
  }

  const DecodeJob* job_;
  const ops::TannerGraph* graph_;
  Frames<T> frames_;
  Frames<T>::Frame frame_;
  T* posteriors_;
  std::int64_t staged_ = 0;
  T* staging_ = nullptr;
  T* messages_ = nullptr;
  T* parities_ = nullptr;
};

template <class Rule, class T = Rule::Number>
HWY_NOINLINE void iterate(const Rule rule, const ops::TannerGraph& graph, const LoneFrame<T>& frame) {
  const Vec<T> has_sent = ones_in<T>(frame.has_begun() ? kAllLanes<T> : 0);
  T* messages = frame.messages();
  for (std::size_t index = 0; index < graph.layers.size(); ++index) {
    const Layer layer = graph.layers[index];
    frame.gather(index);
    for (std::int64_t i = 0; i < layer.checks; i += kLanes<T>, messages += layer.degree * kLanes<T>) {
      const auto posterior = [first = frame.staging() + i, pitch = staging_pitch(layer)](std::int64_t k) {
        return first + k * pitch;
      };
      rule.update(Checks<T, decltype(posterior)>{layer.degree, posterior, messages, has_sent,
                                                 load(frame.parities(layer) + i)});
    }
    frame.scatter(index);
  }
}

template <class Rule>
void across_checks(const DecodeJob& job, ops::Carver& memory) {
  const Rule rule(*job.op, memory);
  LoneFrame<typename Rule::Number> frame(job, memory);
  const bool iterates = job.op->settings().max_iter > 0;
  while (job.frames > 0 && frame.begin()) {
    for (bool has_ended = false; !has_ended; has_ended = frame.retire(iterates ? 1 : 0)) {
      poll_interruption();
      if (iterates) iterate(rule, *job.op->graph(), frame);
    }
  }
}

template <class Rule>
LdpcKernel kernel_of(double cycles) {
  return {across_frames<Rule>, across_checks<Rule>, kLanes<typename Rule::Number>, cycles};
}

LdpcKernels ldpc_table() {
  return {kernel_of<MinSum<std::int16_t>>(5), kernel_of<MinSum<float>>(5), kernel_of<SumProduct>(30)};
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(ldpc_table);
LdpcKernels ldpc_kernels() { return HWY_DYNAMIC_DISPATCH(ldpc_table)(); }

}  // namespace plait::cpu
#endif
