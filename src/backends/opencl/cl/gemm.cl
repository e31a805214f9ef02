// Convolutions and matrix products (gemm.h). A work item sums TILE_ROWS rows by TILE_QUADS quads of columns in
// registers. Dimension 0 runs along the columns, 1 along the rows, and work groups in dimension 2 over the matrices.
//
// STAGED: the work group passes both operands through local memory, which pays where that is faster than the cache.
// SPLIT > 1: that many work items in dimension 2 share each sum, for products with too few results to fill the device.
// FLAT: their turns run on from one tap into the next. Otherwise SPLIT divides the steps of a tap.
//
// A step covers STEP_QUADS quads of depth, with one load of each row and PARTS loads of each quad of columns.

#if INTEGER
// Both sides become signed bytes, and zero points are taken off the sums. A quad of weights is [column][depth].
#if STEP_QUADS == 4
typedef int4 Inputs;
#define PART(a, k) as_char4((k) == 0 ? a.x : (k) == 1 ? a.y : (k) == 2 ? a.z : a.w)
#else
typedef int Inputs;
#define PART(a, k) as_char4(a)
#endif
typedef char16 Weights;
typedef int4 Sums;
#define PARTS STEP_QUADS
#define PADDING ((Inputs)as_int((char4)((char)X_ZERO)))

INLINE Inputs load_inputs(Table p, Source x, int at) { return ((global const Inputs*)x)[at] ^ X_FLIP; }
INLINE Weights load_weights(Table p, Source w, int at) { return as_char16(((global const int4*)w)[at] ^ W_FLIP); }

// The device and its compiler must both know the extension.
#if HAS_ARM_ACCUMULATING_DOT && defined(cl_arm_integer_dot_product_accumulate_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
#define DOT(a, b, sum) arm_dot_acc(a, b, sum)
#elif HAS_ARM_DOT && defined(cl_arm_integer_dot_product_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define DOT(a, b, sum) (arm_dot(a, b) + (sum))
#elif HAS_KHR_DOT && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
#define DOT(a, b, sum) (dot_4x8packed_ss_int(as_uint(a), as_uint(b)) + (sum))
#elif HAS_NVIDIA_DOT && defined(__NV_CL_C_VERSION)
INLINE int dp4a(int a, int b, int sum) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}
#define DOT(a, b, sum) dp4a(as_int(a), as_int(b), sum)
#endif

#ifdef DOT
INLINE int add_lanes(char4 a, int sum) { return DOT(a, (char4)1, sum); }
INLINE Sums add_part(char4 a, Weights b, Sums sums) {
  return (int4)(DOT(a, b.s0123, sums.x), DOT(a, b.s4567, sums.y), DOT(a, b.s89ab, sums.z), DOT(a, b.scdef, sums.w));
}
#else
INLINE int add_lanes(char4 a, int sum) { return sum + a.x + a.y + a.z + a.w; }
INLINE Sums add_part(char4 a, Weights b, Sums sums) {
  return sums + (int)a.x * convert_int4(b.s048c) + (int)a.y * convert_int4(b.s159d) +
         (int)a.z * convert_int4(b.s26ae) + (int)a.w * convert_int4(b.s37bf);
}
#endif

INLINE Sums add_products(Inputs a, const Weights* b, Sums sums) {
  UNROLL for (int k = 0; k < PARTS; ++k) sums = add_part(PART(a, k), b[k], sums);
  return sums;
}

#else
// Weights are [depth][column]. Sums are float whatever is stored.
typedef float4 Inputs;
typedef float4 Weights;
typedef float4 Sums;
#define PARTS 4
#define PADDING ((float4)0.0f)

INLINE Inputs load_inputs(Table p, Source x, int at) { return load4(x, X_TYPE, true, 4 * at, 4); }
INLINE Weights load_weights(Table p, Source w, int at) { return load4(w, W_TYPE, true, 4 * at, 4); }
INLINE Sums add_products(Inputs a, const Weights* b, Sums sums) {
  sums += a.x * b[0];
  sums += a.y * b[1];
  sums += a.z * b[2];
  return sums + a.w * b[3];
}
#endif

typedef struct {
  Sums sums[TILE_ROWS][TILE_QUADS];
  int of_inputs[TILE_ROWS];
  int4 of_weights[TILE_QUADS];
} Tile;

INLINE void accumulate(Table p, Tile* tile, const Inputs* a, const Weights* b) {
  UNROLL for (int i = 0; i < TILE_ROWS; ++i) {
    UNROLL for (int j = 0; j < TILE_QUADS; ++j) tile->sums[i][j] = add_products(a[i], b + j * PARTS, tile->sums[i][j]);
  }
#if INTEGER
  if (SUMS_INPUTS) {
    int* sums = tile->of_inputs;
    UNROLL for (int i = 0; i < TILE_ROWS; ++i) {
      UNROLL for (int k = 0; k < PARTS; ++k) sums[i] = add_lanes(PART(a[i], k), sums[i]);
    }
  }
  if (SUMS_WEIGHTS) {
    int4* sums = tile->of_weights;
    UNROLL for (int j = 0; j < TILE_QUADS; ++j) sums[j] = add_products((Inputs)0x01010101, b + j * PARTS, sums[j]);
  }
#endif
}

// A row's image, line and column.
INLINE int3 locate(Table p, uint row) {
  if (!WINDOWED) return (int3)(0, 0, (int)row);
  const uint line = row / (uint)OUT_WIDTH, image = line / (uint)OUT_HEIGHT;
  return (int3)((int)image, (int)(line - image * OUT_HEIGHT), (int)(row - line * OUT_WIDTH));
}

#define TAPS (TAPS_Y * TAPS_X)
#define DEPTH_STEPS (DEPTH_QUADS / STEP_QUADS)
#define STEPS (TAPS * DEPTH_STEPS)

// The step of x at which a row's tap starts, or -1 in the padding.
INLINE int find_tap(Table p, int first_quad, int3 place, int tap_y, int tap_x) {
  const int first = (uint)first_quad / STEP_QUADS, pixel_steps = (uint)PIXEL_QUADS / STEP_QUADS;
  if (!WINDOWED) return first + place.z * pixel_steps;
  const int top = place.y * STRIDE_Y - BEFORE_Y, left = place.z * STRIDE_X - BEFORE_X;
  const int down = tap_y * DILATION_Y, across = tap_x * DILATION_X;
  if ((uint)(top + down) >= (uint)IN_HEIGHT || (uint)(left + across) >= (uint)IN_WIDTH) return -1;
  // One term for the row and one for the tap. Either may wrap around.
  const uint corner = first + ((uint)(place.x * IN_HEIGHT + top) * IN_WIDTH + left) * pixel_steps;
  return corner + ((uint)down * IN_WIDTH + across) * pixel_steps;
}

INLINE Inputs load_step(Table p, Source x, int start, int depth) {
  return WINDOWED && start < 0 ? PADDING : load_inputs(p, x, start + depth);
}

// Each of `matrices` is: x's first quad, the number of its weights, y's first row and y's first channel.
kernel
#if STAGED || SPLIT > 1
__attribute__((reqd_work_group_size(GROUP_X, GROUP_Y, SPLIT)))
#endif
void run(TABLE, TARGET y, SOURCE x, SOURCE w, global const int4* matrices, global const int4* columns, OPERANDS) {
  const int4 matrix = matrices[get_group_id(2)];
  const int lanes = get_local_size(0), lane = get_local_id(0);
  // An item's quads lie `lanes` apart, so that neighbouring items read and write neighbouring memory.
  const int group_quad = get_group_id(0) * lanes * TILE_QUADS, first_row = get_global_id(1) * TILE_ROWS;
  const int first_weight = matrix.y * STEPS * PARTS * COLUMN_QUADS;

  Tile tile;
  UNROLL for (int i = 0; i < TILE_ROWS; ++i) {
    tile.of_inputs[i] = 0;
    UNROLL for (int j = 0; j < TILE_QUADS; ++j) tile.sums[i][j] = 0;
  }
  UNROLL for (int j = 0; j < TILE_QUADS; ++j) tile.of_weights[j] = 0;
  Inputs a[TILE_ROWS];
  Weights b[TILE_QUADS * PARTS];

#if STAGED
  // A slab is SLAB steps. Each item fetches one of them for FETCHES rows, and some of the weights. It holds those of
  // the next slab in registers, so that they arrive while this one is multiplied.
#define SLAB 4
#define ITEMS (GROUP_X * GROUP_Y)
#define SLAB_ROWS (GROUP_Y * TILE_ROWS)
#define SLAB_QUADS (GROUP_X * TILE_QUADS)
#define SLAB_WEIGHTS (SLAB * PARTS * SLAB_QUADS)
#define FETCHES (SLAB * SLAB_ROWS / ITEMS)
#define WEIGHT_FETCHES ((SLAB_WEIGHTS + ITEMS - 1) / ITEMS)
  local Inputs slab_inputs[SLAB][SLAB_ROWS + 2];  // The extra ones keep the fetches of a row in different banks.
  local Weights slab_weights[SLAB_WEIGHTS];
  const int item = get_local_id(1) * GROUP_X + lane, own_step = item % SLAB;
  int3 places[FETCHES];
  UNROLL for (int f = 0; f < FETCHES; ++f) {
    places[f] = locate(p, min((int)get_group_id(1) * SLAB_ROWS + (f * ITEMS + item) / SLAB, ROWS - 1));
  }
  Inputs next_inputs[FETCHES];
  Weights next_weights[WEIGHT_FETCHES];
  for (int first = 0; first < STEPS + SLAB; first += SLAB) {
    if (first > 0) {
      UNROLL for (int f = 0; f < FETCHES; ++f) slab_inputs[own_step][(f * ITEMS + item) / SLAB] = next_inputs[f];
      UNROLL for (int f = 0; f < WEIGHT_FETCHES; ++f) {
        if (f * ITEMS + item < SLAB_WEIGHTS) slab_weights[f * ITEMS + item] = next_weights[f];
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint step = first + own_step, tap = TAPS > 1 ? step / max(DEPTH_STEPS, 1) : 0;
    UNROLL for (int f = 0; f < FETCHES; ++f) {
      next_inputs[f] = 0;
      if (step >= STEPS) continue;
      const int start = find_tap(p, matrix.x, places[f], tap / TAPS_X, tap % TAPS_X);
      next_inputs[f] = load_step(p, x, start, step - tap * DEPTH_STEPS);
    }
    UNROLL for (int f = 0; f < WEIGHT_FETCHES; ++f) {
      const int at = f * ITEMS + item, part = first * PARTS + at / SLAB_QUADS, quad = group_quad + at % SLAB_QUADS;
      const bool exists = at < SLAB_WEIGHTS && part < STEPS * PARTS && quad < COLUMN_QUADS;
      next_weights[f] = exists ? load_weights(p, w, first_weight + part * COLUMN_QUADS + quad) : (Weights)0;
    }
    if (first > 0) {
      UNROLL_IF_KNOWN for (int k = 0; k < SLAB; ++k) {
        UNROLL for (int i = 0; i < TILE_ROWS; ++i) a[i] = slab_inputs[k][get_local_id(1) * TILE_ROWS + i];
        UNROLL for (int j = 0; j < TILE_QUADS * PARTS; ++j) {
          b[j] = slab_weights[(k * PARTS + j % PARTS) * SLAB_QUADS + j / PARTS * GROUP_X + lane];
        }
        accumulate(p, &tile, a, b);
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
#else
#if SPLIT == 1
  if (first_row >= ROWS || group_quad + lane >= COLUMN_QUADS) return;
#endif
  // Rows and quads past the edge repeat the last, and are not stored.
  int3 places[TILE_ROWS];
  int quads[TILE_QUADS], starts[TILE_ROWS];
  UNROLL for (int i = 0; i < TILE_ROWS; ++i) places[i] = locate(p, min(first_row + i, ROWS - 1));
  UNROLL for (int j = 0; j < TILE_QUADS; ++j) quads[j] = min(group_quad + j * lanes + lane, COLUMN_QUADS - 1);
#define FIND_TAP(tap_y, tap_x) \
  UNROLL for (int i = 0; i < TILE_ROWS; ++i) starts[i] = find_tap(p, matrix.x, places[i], tap_y, tap_x);
#define ADD_STEP(step, depth)                                                                                 \
  UNROLL for (int i = 0; i < TILE_ROWS; ++i) a[i] = load_step(p, x, starts[i], depth);                        \
  UNROLL for (int j = 0; j < TILE_QUADS * PARTS; ++j) {                                                       \
    b[j] = load_weights(p, w, first_weight + ((step) * PARTS + j % PARTS) * COLUMN_QUADS + quads[j / PARTS]); \
  }                                                                                                           \
  accumulate(p, &tile, a, b);
  const int share = SPLIT > 1 ? get_local_id(2) : 0;
#if FLAT
  // The last turn is apart, so that the others have a known count.
#define ADD_FLAT_STEP(step)                                   \
  const uint tap = TAPS > 1 ? (uint)(step) / DEPTH_STEPS : 0; \
  FIND_TAP(tap / TAPS_X, tap % TAPS_X)                        \
  ADD_STEP(step, (step) - tap * DEPTH_STEPS)
  for (int turn = 0; turn < STEPS / SPLIT; ++turn) { ADD_FLAT_STEP(turn * SPLIT + share) }
  if (share < STEPS % SPLIT) { ADD_FLAT_STEP(STEPS / SPLIT * SPLIT + share) }
#else
  for (int tap_y = 0; tap_y < TAPS_Y; ++tap_y) {
    for (int tap_x = 0; tap_x < TAPS_X; ++tap_x) {
      FIND_TAP(tap_y, tap_x)
      for (int turn = 0; turn < DEPTH_STEPS / SPLIT; ++turn) {
        const int depth = turn * SPLIT + share;
        ADD_STEP((tap_y * TAPS_X + tap_x) * DEPTH_STEPS + depth, depth)
      }
    }
  }
#endif
#endif

#define EACH_SUM UNROLL for (int i = 0; i < TILE_ROWS; ++i) UNROLL for (int j = 0; j < TILE_QUADS; ++j)
#if INTEGER
  EACH_SUM tile.sums[i][j] -= W_ZERO * tile.of_inputs[i] + X_ZERO * tile.of_weights[j];
#endif

#if SPLIT > 1
  // The items that shared a tile's sums also share their ends.
  local Sums shares[TILE_ROWS * TILE_QUADS][SPLIT][GROUP_Y * GROUP_X];
  const int item = get_local_id(1) * GROUP_X + lane;
  EACH_SUM shares[i * TILE_QUADS + j][share][item] = tile.sums[i][j];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int own = share; own < TILE_ROWS * TILE_QUADS; own += SPLIT) {
    const int i = own / TILE_QUADS, j = own % TILE_QUADS;
    Sums sums = 0;
    UNROLL_IF_KNOWN for (int other = 0; other < SPLIT; ++other) sums += shares[own][other][item];
#else
  EACH_SUM {
    const Sums sums = tile.sums[i][j];
#endif
    const int own_quad = group_quad + j * lanes + lane;
    if (first_row + i >= ROWS || own_quad >= COLUMN_QUADS) continue;
    const int3 place = locate(p, first_row + i);
    const int row = matrix.z + (IS_SCATTERED ? place.x * OUT_IMAGE_STEP + place.y * OUT_LINE_STEP + place.z * OUT_STEP
                                             : (first_row + i) * OUT_STEP);
#if INTEGER
    const float4 value = requantize(columns + 3 * (matrix.y * COLUMN_QUADS + own_quad), sums, FIXED_POINT);
#else
    const float4 value = sums;
#endif
    FINISH(value, row, matrix.w + 4 * own_quad, COLUMNS - 4 * own_quad);
  }
}
