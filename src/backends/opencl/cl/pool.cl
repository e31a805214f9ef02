// Pooling over two axes, on the stored numbers. Padding takes no part in the result.
kernel void run(TABLE, TARGET y, SOURCE x, OPERANDS) {
  const Place at = place_of(p, get_global_id(0));
  const uint out_line = (uint)at.row / OUT_WIDTH, image = out_line / OUT_HEIGHT;
  if (image >= IMAGES) return;
  const int top = (int)(out_line - image * OUT_HEIGHT) * STRIDE_Y - BEFORE_Y;
  const int left = (int)(at.row - out_line * OUT_WIDTH) * STRIDE_X - BEFORE_X;
  const int first_line = max(top, 0), end_line = min(top + TAPS_Y, IN_HEIGHT);
  const int first_column = max(left, 0), end_column = min(left + TAPS_X, IN_WIDTH);

  float4 result = KIND == POOL_MAXIMUM || KIND == POOL_PLACE ? -INFINITY : 0.0f;
  int4 integers = 0;
  for (int line = first_line; line < end_line; ++line) {
    for (int column = first_column; column < end_column; ++column) {
      const int pixel = (image * IN_HEIGHT + line) * IN_WIDTH + column;
      const float4 value = load4(x, X_TYPE, ALIGNED, pixel * CHANNELS + at.channel, at.count);
      if (KIND == POOL_AVERAGE && X_TYPE >= I8) {
        integers += convert_int4(value);
      } else if (KIND == POOL_AVERAGE) {
        result += value;
      } else if (KIND == POOL_L2) {
        result += value * value;
      } else {
        const int4 beats = (value > result) | isnan(value);
        result = beats ? value : result;
        integers = beats ? (int4)((line - top) * TAPS_X + column - left) : integers;
      }
    }
  }
  const int taps = max(end_line - first_line, 0) * max(end_column - first_column, 0);
  if (KIND == POOL_AVERAGE) result = X_TYPE >= I8 ? rounded_quotient(integers, max(taps, 1)) : result / (float)taps;
  if (KIND == POOL_L2) result = sqrt(result / (float)taps);
  if (KIND == POOL_PLACE) result = convert_float4(integers);
  FINISH(X_TYPE >= I8 ? result - X_ZERO : result, at.row, at.channel, at.count);
}
