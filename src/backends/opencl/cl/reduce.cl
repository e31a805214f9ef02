// Reduces x, which is [ROWS, LENGTH, CHANNELS], along each of the PARTS of its middle axis. LANES of a group's GROUP
// items share a quad of results. With one channel they read quads along the axis instead.

INLINE float4 combine(int kind, float4 a, float4 b) {
  return kind == PRODUCT ? a * b : kind == MINIMUM ? lesser(a, b) : kind == MAXIMUM ? greater(a, b) : a + b;
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void run(TABLE, TARGET y, SOURCE x, OPERANDS) {
  // Neighbouring items read neighbouring memory either way.
  const int item = get_local_id(0), slots = GROUP / LANES;
  const int lane = ONE_CHANNEL ? item % LANES : item / slots, slot = ONE_CHANNEL ? item / LANES : item % slots;
  const Place at = place_of(p, get_group_id(0) * slots + slot);
  const int row = (uint)at.row / PARTS, first = (at.row - row * PARTS) * PART_LENGTH;
  const int end = row < ROWS ? min(first + PART_LENGTH, LENGTH) : 0, step = ONE_CHANNEL ? 4 : 1;

  float4 result = START;
  for (int i = first + lane * step; i < end; i += LANES * step) {
    const int count = ONE_CHANNEL ? end - i : at.count;
    float4 value = load4(x, X_TYPE, X_ALIGNED, (row * LENGTH + i) * CHANNELS + at.channel, count);
    if (X_TYPE >= I8) value = (value - X_ZERO) * X_SCALE;
    result = combine(KIND, result, X_ALIGNED ? value : first_lanes(value, count, START));
  }
#if LANES > 1
  local float4 shares[GROUP];
  shares[item] = result;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (lane > 0) return;
  for (int i = 1; i < LANES; ++i) result = combine(KIND, result, shares[item + i * (ONE_CHANNEL ? 1 : slots)]);
#endif
  if (row >= ROWS) return;
  if (ONE_CHANNEL) {
    result = combine(KIND, result, result.zwxy);
    result = combine(KIND, result, result.yxwz);
  }
  if (KIND == POOLED_STEPS) result = rounded_quotient(convert_int4(result), POOLED_TERMS) - POOLED_ZERO;
  FINISH(result, at.row, at.channel, at.count);
}
