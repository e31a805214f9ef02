// All data movement (copy.h). A work item moves a quad of axis 0, the innermost, along which y is dense.
// An axis finds its offset in x by a stride, or in `maps`, where a negative entry stands for FILL.
kernel void run(TABLE, TARGET y, SOURCE x, global const int* maps) {
  const uint quads = (EXTENT(0) + 3) / 4;
  uint rest = get_global_id(0) / quads;
  if (rest >= LINES) return;
  const int first = 4 * (get_global_id(0) - rest * quads), count = EXTENT(0) - first;

  int from = X_FIRST, to = Y_FIRST + first;
  bool is_filled = false;
  UNROLL_IF_KNOWN for (int axis = 1; axis < RANK; ++axis) {
    const uint outer = axis + 1 < RANK ? rest / EXTENT(axis) : 0;
    const int place = rest - outer * EXTENT(axis);
    const int offset = IS_MAPPED(axis) ? maps[MAP(axis) + place] : place * X_STRIDE(axis);
    is_filled |= IS_MAPPED(axis) && offset < 0;
    from += offset;
    to += place * Y_STRIDE(axis);
    rest = outer;
  }

  float4 value = FILL;
  const int4 places = first + existing_lanes(count);
  if (!is_filled && X_ALIGNED) {
    value = load4(x, X_TYPE, true, from + first, 4);
  } else if (!is_filled && !IS_MAPPED(0)) {
    value = load_each(x, X_TYPE, from + places * X_STRIDE(0));
  } else if (!is_filled) {
    global const int* map = maps + MAP(0);
    const int4 offsets = (int4)(map[places.x], map[places.y], map[places.z], map[places.w]);
    value = offsets < 0 ? value : load_each(x, X_TYPE, from + max(offsets, (int4)0));
  }
  store4(y, Y_TYPE, Y_ALIGNED, to, count, value);
}
