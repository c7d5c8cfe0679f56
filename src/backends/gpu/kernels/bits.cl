// The bits of floating-point numbers.

FUNCTION u32 bits_of_f32(f32 x) {
  union { f32 value; u32 bits; } both = {x};
  return both.bits;
}

FUNCTION u64 bits_of_f64(f64 x) {
  union { f64 value; u64 bits; } both = {x};
  return both.bits;
}
