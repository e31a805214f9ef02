// Nothing but an epilogue.
kernel void run(TABLE, TARGET y, OPERANDS) {
  const Place at = place_of(p, get_global_id(0));
  if (at.row < ROWS) FINISH((float4)0.0f, at.row, at.channel, at.count);
}
