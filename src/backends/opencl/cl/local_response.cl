// Local response normalisation.
kernel void run(TABLE, TARGET y, SOURCE x, OPERANDS) {
  const Place at = place_of(p, get_global_id(0));
  if (at.row >= ROWS) return;
  const int4 own = at.channel + (int4)(0, 1, 2, 3);
  float4 sums = 0.0f;
  for (int channel = max(own.x - RADIUS, 0); channel < min(own.w + RADIUS + 1, CHANNELS); ++channel) {
    const float value = load1(x, X_TYPE, at.row * CHANNELS + channel);
    sums += abs_diff(own, (int4)channel) <= (uint)RADIUS ? (float4)(value * value) : (float4)0.0f;
  }
  const float4 value = load4(x, X_TYPE, ALIGNED, at.row * CHANNELS + at.channel, at.count);
  FINISH(value * pow(BIAS + ALPHA * sums, (float4)(-BETA)), at.row, at.channel, at.count);
}
