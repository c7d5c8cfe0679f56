// Decoding parity-check codes, as ops::Decode defines it.
#pragma once

#include <atomic>

#include "kernels/kernels.hpp"
#include "ops/ldpc/decode.hpp"

namespace plait::cpu {

/// Consecutive checks of a layer whose k-th bits are consecutive too, as in a quasi-cyclic code.
struct BitRun {
  std::int32_t bit;
  /// In a layer's staging area, which has a row of `staging_pitch` for each k.
  std::int32_t place;
  std::int32_t length;
};

/// It is a whole number of vectors on any processor.
constexpr std::int32_t staging_pitch(const ops::TannerGraph::Layer& layer) {
  return (layer.checks + 31) / 32 * 32;
}

/// A batch in memory, and what the threads that decode it share.
struct DecodeJob {
  /// The iterations of a frame that fixed point has left to float32.
  static constexpr std::int64_t kDeferred = -1;

  const ops::Decode* op = nullptr;
  /// For each layer. They are empty where they would be too short to pay.
  std::span<const std::vector<BitRun>> runs{};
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

struct LdpcKernels {
  LdpcKernel fixed_min_sum;
  LdpcKernel min_sum;
  LdpcKernel sum_product;
};
LdpcKernels ldpc_kernels();

}  // namespace plait::cpu
