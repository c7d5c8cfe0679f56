// Stores an element of a product. The result, and the epilogue's operands, are further parameters.
#include "functions.cl"

#if T_IS_FLOAT
#define MULTIPLY_ADD(a, b, sum) fma(a, b, sum)
#else
#define MULTIPLY_ADD(a, b, sum) ((a) * (b) + (sum))
#endif

#ifdef scale_element
#define SCALE(value, b, r, c) value *= scale_element(b, r, c)
#else
#define SCALE(value, b, r, c)
#endif

#ifdef bias_element
#define SHIFT(value, b, r, c) value += bias_element(b, r, c)
#else
#define SHIFT(value, b, r, c)
#endif

#ifdef residual_element
#define ADD_RESIDUAL(value, b, r, c) value += residual_element(b, r, c)
#else
#define ADD_RESIDUAL(value, b, r, c)
#endif

#ifdef CLAMPS
#define CLAMP(value) value = value < low ? low : value > high ? high : value
#else
#define CLAMP(value)
#endif

#ifndef ACTIVATE
#define ACTIVATE(value, b, r, c)
#endif

#define APPLY_EPILOGUE(value, batch, row, column)                \
  {                                                              \
    SCALE(value, batch, row, column);                            \
    SHIFT(value, batch, row, column);                            \
    ADD_RESIDUAL(value, batch, row, column);                     \
    CLAMP(value);                                                \
    ACTIVATE(value, batch, row, column);                         \
  }

#define FINISH(value, batch, row, column)                        \
  {                                                              \
    APPLY_EPILOGUE(value, batch, row, column);                   \
    result_element(batch, row, column) = T_STORE(value);         \
  }
