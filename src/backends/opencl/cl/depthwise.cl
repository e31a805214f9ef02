// A work item makes one quad of TILE neighbouring pixels. Where the window's size is a literal, the loops unroll, and
// the pixels that their windows share are read once. Sums of 8-bit products are exact in float.
kernel void run(TABLE, TARGET y, SOURCE x, SOURCE w, global const int4* columns, OPERANDS) {
  const Place at = place_of(p, get_global_id(0));
  const uint tiles = (OUT_WIDTH + TILE - 1) / TILE, out_line = (uint)at.row / tiles, image = out_line / OUT_HEIGHT;
  if (image >= IMAGES) return;
  const int first = (at.row - out_line * tiles) * TILE;
  const int top = (int)(out_line - image * OUT_HEIGHT) * STRIDE_Y - BEFORE_Y, left = first * STRIDE_X - BEFORE_X;

  float4 sums[TILE];
  int4 integer_sums[TILE];
  UNROLL for (int i = 0; i < TILE; ++i) {
    sums[i] = 0.0f;
    integer_sums[i] = 0;
  }
  // Without a branch for each line, the loads of all lines can be under way at once.
#if UNROLLS_LINES
  UNROLL
#endif
  for (int tap_y = 0; tap_y < TAPS_Y; ++tap_y) {
    const int line = top + tap_y * DILATION_Y, line_inside = clamp(line, 0, IN_HEIGHT - 1);
    if (!UNROLLS_LINES && line != line_inside) continue;
    const int line_start = (image * IN_HEIGHT + line_inside) * IN_WIDTH * CHANNELS + at.channel;
#if UNROLLS_TAPS
    UNROLL
#endif
    for (int tap_x = 0; tap_x < TAPS_X; ++tap_x) {
      float4 weights = load4(w, W_TYPE, ALIGNED, (tap_y * TAPS_X + tap_x) * CHANNELS + at.channel, at.count);
      if (X_TYPE >= I8) weights -= W_ZERO;
      UNROLL for (int i = 0; i < TILE; ++i) {
        const int column = left + (i * STRIDE_X + tap_x * DILATION_X), inside = clamp(column, 0, IN_WIDTH - 1);
        float4 value = load4(x, X_TYPE, ALIGNED, line_start + inside * CHANNELS, at.count);
        if (X_TYPE >= I8) value -= X_ZERO;
        sums[i] += (line == line_inside && column == inside ? value : (float4)0.0f) * weights;
      }
    }
    // Only up to 258 products are sure to be exact, so a larger window is summed line by line.
    if (X_TYPE >= I8 && TAPS_Y * TAPS_X > 258) {
      UNROLL for (int i = 0; i < TILE; ++i) {
        integer_sums[i] += convert_int4(sums[i]);
        sums[i] = 0.0f;
      }
    }
  }
  UNROLL for (int i = 0; i < TILE; ++i) {
    if (first + i >= OUT_WIDTH) continue;
    float4 value = sums[i];
    if (X_TYPE >= I8) {
      value = requantize(columns + 3 * (at.channel / 4), integer_sums[i] + convert_int4(value), FIXED_POINT);
    }
    FINISH(value, out_line * OUT_WIDTH + first + i, at.channel, at.count);
  }
}
