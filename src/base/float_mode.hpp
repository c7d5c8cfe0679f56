#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace plait {

/// Sets this thread's floating-point mode for a scope: round to nearest, no traps, and denormals either
/// kept or flushed to zero. Every thread of a run has the same mode, whatever the host program has chosen.
class FloatMode {
 public:
  explicit FloatMode(bool flush_denormals) : saved_(get()) { set(kDefault | (flush_denormals ? kFlush : 0)); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() { set(saved_); }

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kDefault = _MM_MASK_MASK;
  static constexpr std::uint64_t kFlush = 0x8040;  // MXCSR: flush results, and treat operands as zero
  static std::uint64_t get() { return _mm_getcsr(); }
  static void set(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kDefault = 0;
  static constexpr std::uint64_t kFlush = 1 << 24;  // FPCR.FZ
  static std::uint64_t get() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr std::uint64_t kDefault = 0;
  static constexpr std::uint64_t kFlush = 0;
  static std::uint64_t get() { return 0; }
  static void set(std::uint64_t /*mode*/) {}
#endif

  std::uint64_t saved_;
};

}  // namespace plait
