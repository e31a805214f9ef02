// The first place of the extreme along the middle axis of x, which is [outer, LENGTH, INNER]. LANES of a group's GROUP
// items share a result. Each starts from the first value, so a NaN wins there and nowhere else.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void run(TABLE, global int* restrict y, SOURCE x) {
  const int lane = get_global_id(0) % LANES;
  const uint result = get_global_id(0) / LANES, outer = result / INNER;
  const bool exists = result < RESULTS;
  const int first = exists ? result + outer * (LENGTH - 1) * INNER : 0, length = exists ? LENGTH : 0;
  float best = SIGN_OF_BEST * load1(x, X_TYPE, first);
  int place = 0;
  for (int i = 1 + lane; i < length; i += LANES) {
    const float value = SIGN_OF_BEST * load1(x, X_TYPE, first + i * INNER);
    if (value > best) {
      best = value;
      place = i;
    }
  }
#if LANES > 1
  local float bests[GROUP];
  local int places[GROUP];
  const int item = get_local_id(0);
  bests[item] = best;
  places[item] = place;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (lane > 0) return;
  for (int other = item + 1; other < item + LANES; ++other) {
    if (bests[other] > best || (bests[other] == best && places[other] < place)) {
      best = bests[other];
      place = places[other];
    }
  }
#endif
  if (!exists) return;
  if (WIDE) {
    ((global int2*)y)[result] = (int2)(place, 0);
  } else {
    y[result] = place;
  }
}
