// Softmax and normalisation along the last axis. LANES of a group's GROUP items share a row, and read it three times:
// for its centre (the maximum or the mean), for a sum, and to write it.

INLINE float merge(bool by_maximum, float a, float b) { return by_maximum ? fmax(a, b) : a + b; }

// Gives the same result to each item of a row.
INLINE float merge_lanes(local float* shares, bool by_maximum, float4 own) {
  float result = merge(by_maximum, merge(by_maximum, own.x, own.y), merge(by_maximum, own.z, own.w));
#if LANES > 1
  const int first = get_local_id(0) / LANES * LANES;
  shares[get_local_id(0)] = result;
  barrier(CLK_LOCAL_MEM_FENCE);
  result = shares[first];
  for (int i = 1; i < LANES; ++i) result = merge(by_maximum, result, shares[first + i]);
#endif
  return result;
}

INLINE float4 load_real(Table p, Source x, int row, int channel) {
  const float4 value = load4(x, X_TYPE, ALIGNED, row * CHANNELS + channel, CHANNELS - channel);
  return (value - X_ZERO) * X_SCALE;
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void run(TABLE, TARGET y, SOURCE x, OPERANDS) {
  local float shares[2][GROUP];
  const int row = get_global_id(0) / LANES, first = get_global_id(0) % LANES * 4, end = row < ROWS ? CHANNELS : 0;
  const bool is_softmax = KIND >= SOFTMAX;
#define EACH_QUAD for (int channel = first; channel < end; channel += 4 * LANES)
#define EXISTING(value, other) (ALIGNED ? (value) : first_lanes(value, end - channel, other))

  float4 own = is_softmax ? -INFINITY : 0.0f;
  if (is_softmax || KIND == LAYER_NORM) {
    EACH_QUAD {
      const float4 value = load_real(p, x, row, channel);
      own = is_softmax ? fmax(own, value) : own + EXISTING(value, 0.0f);
    }
  }
  float centre = merge_lanes(shares[0], is_softmax, own);
  if (!is_softmax) centre /= (float)CHANNELS;

  own = 0.0f;
  EACH_QUAD {
    const float4 value = load_real(p, x, row, channel) - centre;
    const float4 term = is_softmax ? exp(value) : value * value;
    own += EXISTING(term, 0.0f);
  }
  const float sum = merge_lanes(shares[1], false, own);
  const float factor = KIND == LOG_SOFTMAX ? log(sum)
                       : KIND == SOFTMAX   ? 1.0f / sum
                       : KIND == L2_NORM   ? 1.0f / greater(sqrt(sum), EPSILON).x
                                           : rsqrt(sum / (float)CHANNELS + EPSILON);
  EACH_QUAD {
    const float4 value = load_real(p, x, row, channel) - centre;
    const float4 result = KIND == LOG_SOFTMAX ? value - factor : (KIND == SOFTMAX ? exp(value) : value) * factor;
    FINISH(result, row, channel, end - channel);
  }
}
