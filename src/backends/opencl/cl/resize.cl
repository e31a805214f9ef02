// Bilinear resizing, on the stored numbers. `samples` has the lines and then the columns: for each, the two that it
// lies between and the weight of the second.
INLINE float4 blend(float4 low, float4 high, int4 sample) {
  const float weight = as_float(sample.z);
  return sample.x == sample.y ? low : low * (1.0f - weight) + high * weight;
}

kernel void run(TABLE, TARGET y, SOURCE x, global const int4* samples, OPERANDS) {
  const Place at = place_of(p, get_global_id(0));
  const uint out_line = (uint)at.row / OUT_WIDTH, image = out_line / OUT_HEIGHT;
  if (image >= IMAGES) return;
  const int4 down = samples[out_line - image * OUT_HEIGHT];
  const int4 across = samples[OUT_HEIGHT + at.row - out_line * OUT_WIDTH];
#define PIXEL(line, column) \
  load4(x, X_TYPE, ALIGNED, ((image * IN_HEIGHT + line) * IN_WIDTH + column) * CHANNELS + at.channel, at.count)
  const float4 upper = blend(PIXEL(down.x, across.x), PIXEL(down.x, across.y), across);
  const float4 lower = blend(PIXEL(down.y, across.x), PIXEL(down.y, across.y), across);
  const float4 value = blend(upper, lower, down);
  FINISH(X_TYPE >= I8 ? round(value) - X_ZERO : value, at.row, at.channel, at.count);
}
