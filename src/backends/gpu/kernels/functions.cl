// The functions that generated code calls.

#ifdef HAS_F64
// A conversion through f32 would round twice.
FUNCTION u16 half_of_f64(f64 x) {
  u16 bits;
#ifdef __OPENCL_VERSION__
  vstore_half_rte(x, 0, (half*)&bits);
#else
  asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(x));
#endif
  return bits;
}
#endif

FUNCTION u64 power(u64 base, u64 exponent) {
  u64 result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) result *= base;
  }
  return result;
}

// An integer to a negative power, truncated.
#define RECIPROCAL_POWER(base, exponent)                          \
  (base == 0    ? (i64)FAULT(DIVISION_BY_ZERO, 0, 0)              \
   : base == -1 ? (i64)(exponent % 2 == 0 ? 1 : -1)               \
                : (i64)(base == 1))

// Resolves `index` along an axis of `extent`. If it is out of range, this records a fault and gives
// `otherwise`.
#define POSITION(index, extent, otherwise)                                                   \
  (index < -extent || index >= extent ? FAULT(BAD_INDEX, index, extent) + (i64)(otherwise)   \
                                      : index + (index < 0 ? (i64)extent : 0))

FUNCTION void append_send(GLOBAL Control* control, i64 step_number, GLOBAL const u8* data, i32 bytes) {
  if (control->fault) return;  // values computed after a fault must not reach the caller
  GLOBAL u8* record = (GLOBAL u8*)(control + 1) + control->send_bytes;
  *(GLOBAL i64*)record = step_number;
  for (i32 i = 0; i < bytes; ++i) record[8 + i] = data[i];
  control->send_bytes += 8 + (bytes + 7) / 8 * 8;
}
