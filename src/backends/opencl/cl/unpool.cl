// A pixel takes the value of its window if the window's position names it, and is zero otherwise.
kernel void run(TABLE, TARGET y, SOURCE x, SOURCE positions, OPERANDS) {
  const Place at = place_of(p, get_global_id(0));
  if (at.row >= ROWS) return;
  const uint line = (uint)at.row / OUT_WIDTH, column = at.row - line * OUT_WIDTH;
  const int from = (line / TAPS_Y * IN_WIDTH + column / TAPS_X) * CHANNELS + at.channel;
  const float own = line % TAPS_Y * TAPS_X + column % TAPS_X;
  const float4 value = load4(x, X_TYPE, ALIGNED, from, at.count);
  const int4 is_named = load4(positions, POSITIONS_TYPE, ALIGNED, from, at.count) == own;
  FINISH(is_named ? value : (float4)0.0f, at.row, at.channel, at.count);
}
