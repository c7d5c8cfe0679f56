// Layered decoding, as ops::Decode defines it. A group takes a frame at a time, and its work-items share the
// checks of each layer. As in the reference loop, floats also hold the whole numbers of fixed point.
#include "bits.cl"
#include "teams.cl"

#define NAN_LLR 3
#define BAD_SYNDROME 4

typedef struct {
  i32 first_check, checks, degree, first_edge;
} Layer;

FUNCTION f32 either(f32 p, f32 q) { return q + p * (1 - 2 * q); }
FUNCTION f32 error_of(f32 llr) { return 1 / (1 + exp(fmin(fabs(llr), (f32)SURE))); }

FUNCTION f32 min_sum(f32 least, f32 second, bool is_least, bool is_fixed, f32 scale, i32 discount) {
  const f32 cut = (f32)CLOSENESS * fmax(0.0f, least + least - second);
  const f32 size = is_least ? second : least - (is_fixed ? floor(cut) : cut);
  return is_fixed ? size - (f32)((i32)size * discount >> 15) : size * scale;
}

/// `edges` and `messages` begin at the check's first edge. For sum-product, so do the `later` errors.
FUNCTION void update(Layer layer, GLOBAL const i32* edges, bool is_odd, GLOBAL f32* posteriors,
                     GLOBAL f32* messages, GLOBAL f32* later, f32 most, bool is_fixed, f32 scale, i32 discount) {
  f32 least = most, second = most, error = 0;
  for (i32 at = (layer.degree - 1) * layer.checks; at >= 0; at -= layer.checks) {
    const f32 told = messages[at] = posteriors[edges[at]] - messages[at];
    is_odd ^= told < 0;
    second = fmin(second, fmax(least, fabs(told)));
    least = fmin(least, fabs(told));
    if (!IS_MIN_SUM) {
      later[at] = error;
      error = either(error, error_of(told));
    }
  }
  f32 earlier = 0;
  for (i32 at = 0; at < layer.degree * layer.checks; at += layer.checks) {
    const f32 told = messages[at];
    f32 size = fabs(told) == least ? second : least;
    if (IS_MIN_SUM) {
      if (layer.degree > MOST_EXACT_DEGREE) size = min_sum(least, second, fabs(told) == least, is_fixed, scale, discount);
    } else {
      error = either(earlier, later[at]);
      size = fmin(size, fmax(0.0f, log((1 - error) / error)) + fmax(0.0f, size - (f32)SURE));
      earlier = either(earlier, error_of(told));
    }
    messages[at] = is_odd != (told < 0) ? -size : size;
    posteriors[edges[at]] = told + messages[at];
  }
}

/// Orders the exponents by their distance from 0. All ordinary ones come first.
FUNCTION i32 rank_of_exponent(f64 size) {
  if (size == 0 || isinf(size) || isnan(size)) return 4 * MOST_EXPONENT;
  if (size > 1 / ORDINARY && size < ORDINARY) return 0;
  const i32 exponent = (i32)floor(log2(size));
  return exponent < 0 ? 2 * min(-exponent, MOST_EXPONENT) + 1 : 2 * min(exponent, MOST_EXPONENT);
}

FUNCTION f32 to_fixed(f32 llr, f32 factor) { return llr == 0 ? 0 : trunc(llr * factor) + copysign(1.0f, llr); }

FUNCTION f32 to_float(T llr, T factor) {
  return (f32)copysign(isinf(llr) ? llr : fmin(fabs(llr) * factor, (T)MOST_LLR), llr) + 0.0f;
}

// With HAS_OSD, a frame that fails leaves its `reliabilities`, and the factor of its LLRs as floats.
KERNEL void decode(GLOBAL const T* llr, idx llr_pitch, GLOBAL const u8* syndromes, idx syndrome_pitch,
                   GLOBAL const Layer* layers, i32 layer_count, GLOBAL const i32* rows,
                   GLOBAL const i32* edges, idx frames, idx bit_count, idx check_count, idx edge_count,
                   i64 max_iter, f32 scale, i32 most_message, i32 most_llr, i32 discount, i32 most_coarse,
                   GLOBAL f32* workspace, idx workspace_pitch, GLOBAL u8* bits, GLOBAL u8* satisfied,
                   GLOBAL i64* iterations, GLOBAL f32* soft, GLOBAL u16* reliabilities, GLOBAL f64* factors) {
  SHARED f32 shared[GROUP_SIZE];
  GLOBAL f32* posteriors = workspace + GROUP * workspace_pitch;
  GLOBAL f32* messages = posteriors + bit_count;
  for (idx frame = GROUP; frame < frames; frame += GROUPS) {
    GLOBAL const T* own = llr + frame * llr_pitch;
    GLOBAL const u8* syndrome = HAS_SYNDROMES ? syndromes + frame * syndrome_pitch : syndromes;
    for (idx row = LANE; HAS_SYNDROMES && row < check_count; row += GROUP_SIZE) {
      if (syndrome[row] > 1) FAULT(BAD_SYNDROME, frame, row);
    }
    f32 peak = 0, nearest = 4 * MOST_EXPONENT, coarse = 0;
    for (idx bit = LANE; bit < bit_count; bit += GROUP_SIZE) {
      if (isnan(own[bit])) FAULT(NAN_LLR, frame, bit);
      peak = fmax(peak, fabs((f32)own[bit]));
      if (IS_MIN_SUM) nearest = fmin(nearest, (f32)rank_of_exponent(fabs((f64)own[bit])));
    }
    COMBINE_GROUP(peak, fmax, shared)
    COMBINE_GROUP(nearest, fmin, shared)
    // OpenCL need not round a quotient of floats correctly.
    const f32 fixed_factor = (f32)((most_llr - 1) / (f64)peak);
    for (idx bit = LANE; bit < bit_count; bit += GROUP_SIZE)
      coarse += (f32)own[bit] != 0 && fabs(to_fixed((f32)own[bit], fixed_factor)) <= COARSE ? 1 : 0;
    COMBINE_GROUP(coarse, ADD, shared)
    const bool is_fixed = most_llr > 0 && peak >= LEAST_PEAK && peak <= MOST_PEAK && coarse <= most_coarse;
    const i32 rank = nearest < 4 * MOST_EXPONENT ? (i32)nearest : 0;
    const f64 power = F64_OF_BITS((i64)(1023 + (rank % 2 == 1 ? rank / 2 : -rank / 2)) << 52);
    const f64 factor = is_fixed ? fixed_factor : power;

    for (idx bit = LANE; bit < bit_count; bit += GROUP_SIZE)
      posteriors[bit] = is_fixed ? to_fixed((f32)own[bit], fixed_factor) : to_float(own[bit], (T)power);
    for (idx edge = LANE; edge < edge_count; edge += GROUP_SIZE) messages[edge] = 0;
    GLOBAL_BARRIER();

    i64 done = 0;
    f32 fails = 0;
    do {
      for (i32 index = 0; index < (max_iter > 0 ? layer_count : 0); ++index) {
        const Layer layer = layers[index];
        for (i32 i = LANE; i < layer.checks; i += GROUP_SIZE) {
          GLOBAL f32* sent = messages + layer.first_edge + i;
          update(layer, edges + layer.first_edge + i, HAS_SYNDROMES && syndrome[rows[layer.first_check + i]] != 0,
                 posteriors, sent, IS_MIN_SUM ? sent : sent + edge_count,
                 is_fixed ? (f32)most_message : (f32)MOST_MESSAGE, is_fixed, scale, discount);
        }
        GLOBAL_BARRIER();
      }
      fails = 0;
      for (i32 index = 0; index < layer_count && fails == 0; ++index) {
        const Layer layer = layers[index];
        for (i32 i = LANE; i < layer.checks; i += GROUP_SIZE) {
          bool is_odd = HAS_SYNDROMES && syndrome[rows[layer.first_check + i]] != 0;
          for (i32 k = 0; k < layer.degree; ++k)
            is_odd ^= posteriors[edges[layer.first_edge + k * layer.checks + i]] < 0;
          if (is_odd) fails = 1;
        }
      }
      GLOBAL_BARRIER();
      COMBINE_GROUP(fails, fmax, shared)
    } while (++done < max_iter && fails != 0);

    for (idx bit = LANE; bit < bit_count; bit += GROUP_SIZE) {
      bits[frame * bit_count + bit] = posteriors[bit] < 0;
      if (GIVES_POSTERIORS) soft[frame * bit_count + bit] = (f32)(posteriors[bit] * (1 / factor));
      if (HAS_OSD && fails != 0) reliabilities[frame * bit_count + bit] = (u16)(bits_of_f32(posteriors[bit]) >> 15);
    }
    if (LANE == 0) {
      satisfied[frame] = fails == 0;
      if (HAS_OSD) factors[frame] = power;
      iterations[frame] = max_iter > 0 ? done : 0;
    }
    GLOBAL_BARRIER();
  }
}
