// Decoding parity-check codes, as ops::Decode defines it.
#pragma once

#include <atomic>

#include "base/shape.hpp"
#include "kernels/kernels.hpp"
#include "ops/ldpc/decode.hpp"

namespace plait::cpu {

/// How the checks of one layer fill vectors, when they are all of one frame. Where a vector's k-th bits are
/// consecutive, as most are in a quasi-cyclic code, it works on their posteriors in place. The others are
/// copied to a staging area after the posteriors, and back.
struct VectorLayer {
  /// Consecutive bits that share a vector in the staging area.
  struct Run {
    std::int32_t bit;
    std::int32_t place;
    std::int32_t length;
  };

  /// The staging area has a row of this length for each k.
  std::int32_t pitch = 0;
  /// Where each vector of posteriors begins, by k and then by checks.
  std::vector<std::int32_t> places{};
  std::vector<Run> runs{};
  /// Whether runs would be too short to pay, so that all the posteriors are copied one by one.
  bool is_scattered = false;
};

/// A batch in memory, and what the threads that decode it share.
struct DecodeJob {
  /// The iterations of a frame that fixed point has left to float32.
  static constexpr std::int64_t kDeferred = -1;

  const ops::Decode* op = nullptr;
  /// For the kernel's number of lanes.
  std::span<const VectorLayer> layers{};
  std::int64_t frames = 0;
  /// One of these is given. A pitch of zero shares a row among all frames.
  Rows<const float> singles{};
  Rows<const double> doubles{};
  Rows<const std::uint8_t> syndromes{};

  Rows<std::uint8_t> bits{};
  bool* satisfied = nullptr;
  std::int64_t* iterations = nullptr;
  Rows<float> posteriors{};

  /// The first frame that no thread has claimed, and how many a thread claims at once.
  std::atomic<std::int64_t>* next = nullptr;
  std::int64_t grain = 1;
  std::atomic<std::int64_t>* deferred = nullptr;
};

/// Thrown at a NaN or a syndrome that is no bit. The caller finds the first, which no thread can know.
struct BadFrame {};

struct LdpcKernel {
  /// Decodes until no frame is left. For a job of no frames it only measures `memory`.
  using Function = void (*)(const DecodeJob& job, ops::Carver& memory);

  /// Each lane has a frame of its own, and takes the next as soon as that ends.
  Function across_frames;
  /// One frame at a time, whose checks fill the lanes.
  Function across_checks;
  std::int64_t lanes;
  /// About how long a vector of messages takes.
  double cycles;
};

/// Where the staging area begins. Vectors may overrun the posteriors.
inline std::int32_t staging_start(const ops::TannerGraph& graph) {
  constexpr std::int64_t kMostLanes = 32;
  return static_cast<std::int32_t>(round_up(graph.bit_count(), kMostLanes) + kMostLanes);
}

struct LdpcKernels {
  LdpcKernel fixed_min_sum;
  LdpcKernel min_sum;
  LdpcKernel sum_product;
};
LdpcKernels ldpc_kernels();

}  // namespace plait::cpu
