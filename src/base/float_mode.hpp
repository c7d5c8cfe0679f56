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
  // MXCSR, and above it the control word of the x87, which computes with long double.
  static constexpr std::uint64_t kDefault = std::uint64_t{0x37f} << 32 | _MM_MASK_MASK;
  static constexpr std::uint64_t kFlush = 0x8040;  // MXCSR: flush results, and treat operands as zero
  static std::uint16_t x87_mode() {
    std::uint16_t word = 0;
    asm volatile("fnstcw %0" : "=m"(word));
    return word;
  }
  static std::uint64_t get() { return std::uint64_t{x87_mode()} << 32 | _mm_getcsr(); }
  static void set(std::uint64_t mode) {
    _mm_setcsr(static_cast<unsigned>(mode));
    // A flag that was still raised would fire the trap that is being restored.
    if (const auto word = static_cast<std::uint16_t>(mode >> 32); word != x87_mode())
      asm volatile("fnclex; fldcw %0" : : "m"(word));
  }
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
