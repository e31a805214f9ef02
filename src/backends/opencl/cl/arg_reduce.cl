// The first place of the extreme along the middle axis of x, which is [outer, LENGTH, INNER].
kernel void run(TABLE, global int* restrict y, SOURCE x) {
  const uint result = get_global_id(0), outer = result / INNER;
  if (result >= RESULTS) return;
  const int first = result + outer * (LENGTH - 1) * INNER;
  float best = SIGN_OF_BEST * load1(x, X_TYPE, first);
  int place = 0;
  for (int i = 1; i < LENGTH; ++i) {
    const float value = SIGN_OF_BEST * load1(x, X_TYPE, first + i * INNER);
    if (value > best) {
      best = value;
      place = i;
    }
  }
  if (WIDE) {
    ((global int2*)y)[result] = (int2)(place, 0);
  } else {
    y[result] = place;
  }
}
