// Fourier transforms. Tensors are [line, term, part], and tables have each number's parts side by side.

// One pass of Stockham's method, which joins RADIX transforms of length `span`. A work-item does a butterfly.
KERNEL void fft_pass(GLOBAL const T* from, GLOBAL T* into, GLOBAL const T* roots, idx count, idx length,
                     idx span, T scale) {
  if (ITEM >= count) return;
  const idx stride = length / RADIX;
  const idx line = ITEM / stride;
  const idx first = ITEM % stride;
  const idx k = first % span;
  T re[RADIX];
  T im[RADIX];
  for (i32 q = 0; q < RADIX; ++q) {
    const T a = from_element(line, first + q * stride, 0);
    const T b = from_element(line, first + q * stride, 1);
    const idx root = 2 * (q * k * (stride / span));
    re[q] = fma(a, roots[root], -b * roots[root + 1]);
    im[q] = fma(a, roots[root + 1], b * roots[root]);
  }
  for (i32 p = 0; p < RADIX; ++p) {
    T a = re[0];
    T b = im[0];
    // Terms q and RADIX - q meet the same cosine, and opposite sines.
    for (i32 q = 1; 2 * q < RADIX; ++q) {
      const idx root = 2 * (p * q % RADIX * stride);
      a = fma(re[q] + re[RADIX - q], roots[root], fma(im[RADIX - q] - im[q], roots[root + 1], a));
      b = fma(im[q] + im[RADIX - q], roots[root], fma(re[q] - re[RADIX - q], roots[root + 1], b));
    }
    if (RADIX % 2 == 0) {
      a += p % 2 == 0 ? re[RADIX / 2] : -re[RADIX / 2];
      b += p % 2 == 0 ? im[RADIX / 2] : -im[RADIX / 2];
    }
    const idx term = (first - k) * RADIX + p * span + k;
    into_element(line, term, 0) = a * scale;
    into_element(line, term, 1) = b * scale;
  }
}

// Writes one of `terms` terms of a line. See Fft::untangling_factor.
KERNEL void untangle(GLOBAL const T* from, GLOBAL T* into, GLOBAL const T* factors, idx count, idx terms,
                     idx length, idx is_inverse) {
  if (ITEM >= count) return;
  const idx line = ITEM / terms;
  const idx k = ITEM % terms;
  const idx low = k % length;
  const idx high = is_inverse ? length - k : (length - k) % length;
  const bool is_real = is_inverse && k == 0;
  const T low_re = from_element(line, low, 0);
  const T low_im = is_real ? 0 : from_element(line, low, 1);
  const T high_re = from_element(line, high, 0);
  const T high_im = is_real ? 0 : from_element(line, high, 1);
  const T a = low_re - high_re;
  const T b = low_im + high_im;
  into_element(line, k, 0) = (low_re + high_re) / 2 + fma(-b, factors[2 * k + 1], a * factors[2 * k]);
  into_element(line, k, 1) = (low_im - high_im) / 2 + fma(b, factors[2 * k], a * factors[2 * k + 1]);
}
