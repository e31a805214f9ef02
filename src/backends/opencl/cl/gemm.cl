// Convolutions and matrix products (gemm.h). A work item sums TILE_ROWS rows by TILE_QUADS quads of columns in
// registers. Dimension 0 runs along the columns, 1 along the rows, and work groups in dimension 2 over the matrices.
//
// STAGED: the work group passes both operands through local memory, which pays where that is faster than the cache.
// SPLIT > 1: that many work items in dimension 2 share each sum, for products with too few results to fill the device.

#if INTEGER
// Both sides become signed bytes, and zero points are taken off the sums. A quad of weights is [column][depth].
typedef char4 Inputs;
typedef char16 Weights;
typedef int4 Sums;
#define PARTS 1
#define PADDING ((char4)((char)X_ZERO))

INLINE Inputs load_inputs(Table p, Source x, int at) { return as_char4(((global const int*)x)[at] ^ X_FLIP); }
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
#endif

#ifdef DOT
INLINE int add_lanes(Inputs a, int sum) { return DOT(a, (char4)1, sum); }
INLINE Sums add_products(Inputs a, const Weights* b, Sums sums) {
  return (int4)(DOT(a, b[0].s0123, sums.x), DOT(a, b[0].s4567, sums.y), DOT(a, b[0].s89ab, sums.z),
                DOT(a, b[0].scdef, sums.w));
}
#else
INLINE int add_lanes(Inputs a, int sum) { return sum + a.x + a.y + a.z + a.w; }
INLINE Sums add_products(Inputs a, const Weights* b, Sums sums) {
  return sums + (int)a.x * convert_int4(b[0].s048c) + (int)a.y * convert_int4(b[0].s159d) +
         (int)a.z * convert_int4(b[0].s26ae) + (int)a.w * convert_int4(b[0].s37bf);
}
#endif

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
    UNROLL for (int i = 0; i < TILE_ROWS; ++i) tile->of_inputs[i] = add_lanes(a[i], tile->of_inputs[i]);
  }
  if (SUMS_WEIGHTS) {
    int4* sums = tile->of_weights;
    UNROLL for (int j = 0; j < TILE_QUADS; ++j) sums[j] = add_products((char4)1, b + j, sums[j]);
  }
#endif
}

// A row's image, line and column.
INLINE int3 locate(Table p, uint row) {
  if (!WINDOWED) return (int3)(0, 0, (int)row);
  const uint line = row / (uint)OUT_WIDTH, image = line / (uint)OUT_HEIGHT;
  return (int3)((int)image, (int)(line - image * OUT_HEIGHT), (int)(row - line * OUT_WIDTH));
}

// The quad of x at which a row's tap starts, or -1 in the padding.
INLINE int find_tap(Table p, int first, int3 place, int tap_y, int tap_x) {
  if (!WINDOWED) return first + place.z * PIXEL_QUADS;
  const int line = place.y * STRIDE_Y + tap_y * DILATION_Y - BEFORE_Y;
  const int column = place.z * STRIDE_X + tap_x * DILATION_X - BEFORE_X;
  if (line < 0 || line >= IN_HEIGHT || column < 0 || column >= IN_WIDTH) return -1;
  return first + ((place.x * IN_HEIGHT + line) * IN_WIDTH + column) * PIXEL_QUADS;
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
  const int tap_quads = DEPTH_QUADS * PARTS * COLUMN_QUADS;
  int tap_weights = matrix.y * TAPS_Y * TAPS_X * tap_quads;

  Tile tile;
  UNROLL for (int i = 0; i < TILE_ROWS; ++i) {
    tile.of_inputs[i] = 0;
    UNROLL for (int j = 0; j < TILE_QUADS; ++j) tile.sums[i][j] = 0;
  }
  UNROLL for (int j = 0; j < TILE_QUADS; ++j) tile.of_weights[j] = 0;
  Inputs a[TILE_ROWS];
  Weights b[TILE_QUADS * PARTS];

#if STAGED
  // A slab is SLAB quads of depth. Each item fetches one of them for FETCHES rows, and some of the weights.
#define SLAB 4
#define ITEMS (GROUP_X * GROUP_Y)
#define SLAB_ROWS (GROUP_Y * TILE_ROWS)
#define SLAB_QUADS (GROUP_X * TILE_QUADS)
#define SLAB_WEIGHTS (SLAB * PARTS * SLAB_QUADS)
#define FETCHES (SLAB * SLAB_ROWS / ITEMS)
  local Inputs slab_inputs[SLAB][SLAB_ROWS + 1];  // The extra one keeps the fetches of a row in different banks.
  local Weights slab_weights[SLAB_WEIGHTS];
  const int item = get_local_id(1) * GROUP_X + lane, own_depth = item % SLAB;
  int3 places[FETCHES];
  UNROLL for (int f = 0; f < FETCHES; ++f) {
    places[f] = locate(p, min((int)get_group_id(1) * SLAB_ROWS + (f * ITEMS + item) / SLAB, ROWS - 1));
  }
  for (int tap = 0; tap < TAPS_Y * TAPS_X; ++tap, tap_weights += tap_quads) {
    int starts[FETCHES];
    UNROLL for (int f = 0; f < FETCHES; ++f) starts[f] = find_tap(p, matrix.x, places[f], tap / TAPS_X, tap % TAPS_X);
    for (int depth = 0; depth < DEPTH_QUADS; depth += SLAB) {
      UNROLL for (int f = 0; f < FETCHES; ++f) {
        Inputs value = 0;
        if (depth + own_depth < DEPTH_QUADS) {
          value = starts[f] < 0 ? PADDING : load_inputs(p, x, starts[f] + depth + own_depth);
        }
        slab_inputs[own_depth][(f * ITEMS + item) / SLAB] = value;
      }
      UNROLL for (int f = 0; f < (SLAB_WEIGHTS + ITEMS - 1) / ITEMS; ++f) {
        const int at = f * ITEMS + item, part = depth * PARTS + at / SLAB_QUADS;
        const int own_quad = group_quad + at % SLAB_QUADS;
        Weights value = 0;
        if (at < SLAB_WEIGHTS && part < DEPTH_QUADS * PARTS && own_quad < COLUMN_QUADS) {
          value = load_weights(p, w, tap_weights + part * COLUMN_QUADS + own_quad);
        }
        if (at < SLAB_WEIGHTS) slab_weights[at] = value;
      }
      barrier(CLK_LOCAL_MEM_FENCE);
      UNROLL_IF_KNOWN for (int k = 0; k < SLAB; ++k) {
        UNROLL for (int i = 0; i < TILE_ROWS; ++i) a[i] = slab_inputs[k][get_local_id(1) * TILE_ROWS + i];
        UNROLL for (int j = 0; j < TILE_QUADS * PARTS; ++j) {
          b[j] = slab_weights[(k * PARTS + j % PARTS) * SLAB_QUADS + j / PARTS * GROUP_X + lane];
        }
        accumulate(p, &tile, a, b);
      }
      barrier(CLK_LOCAL_MEM_FENCE);
    }
  }
#else
#if SPLIT == 1
  if (first_row >= ROWS || group_quad + lane >= COLUMN_QUADS) return;
#endif
  // Rows and quads past the edge repeat the last, and are not stored.
  int3 places[TILE_ROWS];
  int quads[TILE_QUADS];
  UNROLL for (int i = 0; i < TILE_ROWS; ++i) places[i] = locate(p, min(first_row + i, ROWS - 1));
  UNROLL for (int j = 0; j < TILE_QUADS; ++j) quads[j] = min(group_quad + j * lanes + lane, COLUMN_QUADS - 1);
  for (int tap_y = 0; tap_y < TAPS_Y; ++tap_y) {
    for (int tap_x = 0; tap_x < TAPS_X; ++tap_x, tap_weights += tap_quads) {
      int starts[TILE_ROWS];
      UNROLL for (int i = 0; i < TILE_ROWS; ++i) starts[i] = find_tap(p, matrix.x, places[i], tap_y, tap_x);
      for (int depth = SPLIT > 1 ? get_local_id(2) : 0; depth < DEPTH_QUADS; depth += SPLIT) {
        UNROLL for (int i = 0; i < TILE_ROWS; ++i) {
          a[i] = WINDOWED && starts[i] < 0 ? PADDING : load_inputs(p, x, starts[i] + depth);
        }
        UNROLL for (int j = 0; j < TILE_QUADS * PARTS; ++j) {
          b[j] = load_weights(p, w, tap_weights + (depth * PARTS + j % PARTS) * COLUMN_QUADS + quads[j / PARTS]);
        }
        accumulate(p, &tile, a, b);
      }
    }
  }
#endif

#define EACH_SUM UNROLL for (int i = 0; i < TILE_ROWS; ++i) UNROLL for (int j = 0; j < TILE_QUADS; ++j)
#if INTEGER
  EACH_SUM tile.sums[i][j] -= W_ZERO * tile.of_inputs[i] + X_ZERO * tile.of_weights[j];
#endif

#if SPLIT > 1
  local Sums shares[TILE_ROWS][TILE_QUADS][SPLIT][GROUP_Y * GROUP_X];
  const int item = get_local_id(1) * GROUP_X + lane;
  EACH_SUM shares[i][j][get_local_id(2)][item] = tile.sums[i][j];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (get_local_id(2) > 0) return;
  for (int share = 1; share < SPLIT; ++share) {
    EACH_SUM tile.sums[i][j] += shares[i][j][share][item];
  }
#endif

  EACH_SUM {
    const int own_quad = group_quad + j * lanes + lane;
    if (first_row + i >= ROWS || own_quad >= COLUMN_QUADS) continue;
    const int3 place = locate(p, first_row + i);
    const int row = matrix.z + place.x * OUT_IMAGE_STEP + place.y * OUT_LINE_STEP + place.z * OUT_STEP;
#if INTEGER
    const float4 value = requantize(columns + 3 * (matrix.y * COLUMN_QUADS + own_quad), tile.sums[i][j], FIXED_POINT);
#else
    const float4 value = tile.sums[i][j];
#endif
    FINISH(value, row, matrix.w + 4 * own_quad, COLUMNS - 4 * own_quad);
  }
}
