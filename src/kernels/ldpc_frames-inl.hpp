// How frames enter and leave a decoder. Like each kernel, this file is compiled once for each instruction
// set.
#if defined(PLAIT_KERNELS_LDPC_FRAMES_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_LDPC_FRAMES_INL_HPP_
#undef PLAIT_KERNELS_LDPC_FRAMES_INL_HPP_
#else
#define PLAIT_KERNELS_LDPC_FRAMES_INL_HPP_
#endif

#include <bit>

#include "kernels/fetch.hpp"
#include "kernels/ldpc.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// Converts a frame to fixed point, and returns the factor. That is 0 if the frame does not suit fixed point.
/// It writes up to a vector past the end.
inline float quantise(const float* llr, std::int64_t bits, const ops::Decode::FixedPoint& fixed,
                      std::int16_t* into) {
  using FixedPoint = ops::Decode::FixedPoint;
  const Tag<std::int32_t> words;
  // As integers, the magnitudes are in the same order, and NaN is above all.
  auto peaks = hn::Zero(words);
  for_each_vector<float>(bits, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
    peaks = hn::Max(peaks, hn::BitCast(words, hn::Abs(load(llr + i, lanes))));
  });
  const auto peak = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(words, peaks)));
  if (!(peak >= FixedPoint::kLeastPeak && peak <= FixedPoint::kMostPeak)) return 0;

  const float factor = static_cast<float>(fixed.most_llr - 1) / peak;
  auto coarse = hn::Zero(words);
  for_each_vector<float>(bits, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
    fetch(llr + i, bits * sizeof(float));  // the next frame
    const Vec<float> x = load(llr + i, lanes);
    const auto is_known = hn::RebindMask(words, hn::Ne(x, splat(0.0F)));
    const auto one = hn::IfThenElseZero(is_known, splat(1));
    const auto size = hn::Add(hn::ConvertTo(words, hn::Mul(hn::Abs(x), splat(factor))), one);
    coarse = hn::Add(coarse, hn::IfThenElseZero(hn::Lt(size, splat(FixedPoint::kCoarse + 1)), one));
    const auto ones = hn::BroadcastSignBit(hn::BitCast(words, x));
    const hn::Rebind<std::int16_t, Tag<float>> halves;
    hn::StoreU(hn::DemoteTo(halves, hn::Sub(hn::Xor(size, ones), ones)), halves, into + i);
  });
  return hn::GetLane(hn::SumOfLanes(words, coarse)) <= fixed.most_coarse ? factor : 0;
}

/// One thread's end of a job, for a decoder whose numbers are T.
template <class T>
class Frames {
 public:
  struct Frame {
    std::int64_t index = 0;
    /// Its LLRs have been multiplied by this.
    double factor = 0;
    std::int64_t iterations = 0;
  };

  Frames(const DecodeJob& job, ops::Carver& memory)
      : job_(&job),
        bits_(job.op->graph()->bit_count()),
        shared_(take_row(memory)),
        floats_(memory.take<float>(bits_)),
        posteriors_(memory.take<float>(bits_)) {
    if (const auto order = job.op->settings().osd_order) osd_.emplace(*job.op->graph(), *order, memory);
  }

  /// Room for a frame, and for the vector that may be read or written past its end.
  T* take_row(ops::Carver& memory) const { return memory.take<T>(bits_ + kLanes<T>); }

  /// Claims the next frame for this decoder, and returns its LLRs, which may be in `row`. Null at the end.
  HWY_NOINLINE const T* begin(Frame& frame, T* row) {
    const bool is_shared = job_->singles.pitch == 0 && job_->doubles.pitch == 0;
    for (; has_claim(); ++next_) {
      if (!kIsFixed && job_->op->fixed_point() && job_->iterations[next_] != DecodeJob::kDeferred) continue;
      if (is_shared && !shared_factor_) shared_factor_ = convert(0, shared_);
      frame = {.index = next_, .factor = is_shared ? *shared_factor_ : convert(next_, row)};
      if (frame.factor != 0) {
        check_syndrome(next_++);
        return is_shared ? shared_ : row;
      }
      if (!kIsFixed) throw BadFrame();
      job_->iterations[next_] = DecodeJob::kDeferred;
      job_->deferred->fetch_add(1, std::memory_order_relaxed);
    }
    return nullptr;
  }

  /// Null if all are zero.
  const std::uint8_t* syndrome_of(std::int64_t frame) const { return job_->syndromes.from(frame).data; }

  /// Ends a frame whose bits have been written. Its posteriors are `stride` apart.
  HWY_NOINLINE void end(const Frame& frame, bool is_satisfied, const T* posteriors, std::int64_t stride) {
    const bool takes_osd = !is_satisfied && osd_;
    if (takes_osd || job_->posteriors.data != nullptr) {
      for (std::int64_t bit = 0; bit < bits_; ++bit) posteriors_[bit] = posteriors[bit * stride];
    }
    if (float* const into = job_->posteriors.from(frame.index).data) {
      const double unit = 1 / frame.factor;
      for (std::int64_t bit = 0; bit < bits_; ++bit) into[bit] = static_cast<float>(posteriors_[bit] * unit);
    }
    if (takes_osd) {
      to_floats(frame.index, floats_);
      is_satisfied = osd_->decode(floats_, posteriors_, syndrome_of(frame.index), job_->bits.at(frame.index));
    }
    job_->satisfied[frame.index] = is_satisfied;
    job_->iterations[frame.index] = frame.iterations;
  }

 private:
  static constexpr bool kIsFixed = std::is_integral_v<T>;

  bool has_claim() {
    if (next_ == end_) {
      next_ = std::min(job_->frames, job_->next->fetch_add(job_->grain, std::memory_order_relaxed));
      end_ = std::min(job_->frames, next_ + job_->grain);
    }
    return next_ < end_;
  }

  HWY_NOINLINE double to_floats(std::int64_t frame, float* into) const {
    return job_->singles.data != nullptr ? job_->op->to_floats(job_->singles.at(frame), into)
                                         : job_->op->to_floats(job_->doubles.at(frame), into);
  }

  HWY_NOINLINE double convert(std::int64_t frame, T* into) const {
    if constexpr (kIsFixed) {
      const float* llr = job_->singles.from(frame).data;
      if (llr == nullptr) {
        std::copy_n(job_->doubles.at(frame), bits_, floats_);
        llr = floats_;
      }
      return quantise(llr, bits_, *job_->op->fixed_point(), into);
    } else {
      return to_floats(frame, into);
    }
  }

  void check_syndrome(std::int64_t frame) const {
    const std::uint8_t* const syndrome = syndrome_of(frame);
    if (syndrome == nullptr) return;
    std::uint8_t any = 0;
    for (const std::uint8_t parity : std::span(syndrome, job_->op->graph()->rows.size())) any |= parity;
    if (any > 1) throw BadFrame();
  }

  const DecodeJob* job_;
  std::int64_t bits_;
  std::int64_t next_ = 0;
  std::int64_t end_ = 0;
  /// LLRs that all frames share are converted once.
  T* shared_;
  std::optional<double> shared_factor_;
  float* floats_;
  float* posteriors_;
  std::optional<ops::OrderedStatistics> osd_;
};

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
