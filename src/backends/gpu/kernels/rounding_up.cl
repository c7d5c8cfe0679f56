// Arithmetic that rounds towards plus infinity. OpenCL has no such mode, so there the error of each result is
// found exactly, by Knuth's two-sum or by fma, and the result is raised if it is too low.

#ifdef __CUDA_ARCH__
#define DEFINE_ROUNDING_UP(R, suffix) \
  FUNCTION R add_up##suffix(R a, R b) { return sizeof(R) == 4 ? __fadd_ru(a, b) : __dadd_ru(a, b); } \
  FUNCTION R multiply_up##suffix(R a, R b) { return sizeof(R) == 4 ? __fmul_ru(a, b) : __dmul_ru(a, b); }
#else
#define DEFINE_ROUNDING_UP(R, suffix)                                               \
  FUNCTION R add_up##suffix(R a, R b) {                                             \
    const R sum = a + b, part = sum - a;                                            \
    return (a - (sum - part)) + (b - part) > 0 ? nextafter(sum, (R)INF) : sum;      \
  }                                                                                 \
  FUNCTION R multiply_up##suffix(R a, R b) {                                        \
    return fma(a, b, -(a * b)) > 0 ? nextafter(a * b, (R)INF) : a * b;              \
  }
#endif

DEFINE_ROUNDING_UP(T, )
DEFINE_ROUNDING_UP(f64, _f64)

FUNCTION T narrow_up(f64 x) { return (T)x < x ? nextafter((T)x, (T)INF) : (T)x; }
