// Rows of activations times packed weights. Convolution is the same with rows that come in several segments.
#pragma once

#include <initializer_list>

#include "kernels/epilogue.h"

namespace slipstream::kernels {

// A step takes four bytes from each row of activations: one float, two int16 or four bytes.
//
// Weights lie in panels of `panel_columns`; the last is only as many vectors wide as it needs. A panel is
// [step][column][the weights of that step]. An i4_blocks panel has, for each 32 weights of depth,
// [4][column][4 bytes, with one step in the low nibbles and the next in the high ones, each plus 8] and then a float16
// scale per column. An i4_quads or i2_quads panel has two or four steps in each byte, the first in the low bits.
enum class WeightKind : uint8_t {
  f32,
  f16,
  i8_floats,  // Times float activations.
  i16_pairs,
  i8_pairs,
  u8_pairs,  // Less `weight_zero`.
  i8_quads,  // Less `weight_zero`.
  i4_quads,  // These two take one segment, of up to kMostPackedDepth.
  i2_quads,
  i4_blocks,
  // Quads less `weight_zero` too, for processors whose byte products can saturate. They are exact, but slow down when
  // neighbouring activations are far from zero.
  i8_guarded,  // Times unsigned activations.
  u8_guarded,  // Times signed ones.
};

// Something for each of the kinds that are listed, and nothing for the others.
template <class T>
class ByKind {
 public:
  struct Entry {
    WeightKind kind;
    T value;
  };
  constexpr ByKind(std::initializer_list<Entry> entries) {
    for (const Entry& entry : entries) values_[static_cast<int>(entry.kind)] = entry.value;
  }
  [[gnu::always_inline]] constexpr T operator[](WeightKind kind) const { return values_[static_cast<int>(kind)]; }

 private:
  T values_[static_cast<int>(WeightKind::u8_guarded) + 1] = {};
};

constexpr Index kMostGuardedSteps = 2048;  // Of a whole row.
constexpr Index kNibbleBlock = 32;
constexpr Index kMostPackedDepth = 1 << 16;

// Of activations that were quantised on the fly: real = scale x (stored - zero). Signed bytes are stored 128 lower.
struct RowScale {
  float scale;
  float zero;
};

// Memory that will be read soon. A product asks for a little of it with each tile, while the multipliers are busy.
struct Upcoming {
  const std::byte *next = nullptr, *end = nullptr;
};

// One more step for a vector of columns, with what some of its centred weights exceed a byte by.
struct alignas(64) Outlier {
  int8_t weights[64] = {};  // [column][4]
  Index segment, offset;    // Of the step's activations, in bytes from that segment's start.
  Outlier* next;
};
constexpr Index kOutlierColumns = 4;

struct GemmCall {
  Index rows = 0;
  Index columns = 0;
  // Rows are the pixels of lines `width` long, and start at `first_x` of line 0.
  Index width = INT64_MAX;
  Index first_x = 0;
  Walk activations = {};
  Walk out = {};
  Walk residual = {};

  const Index* segments = nullptr;  // Where each starts, in bytes from the row's address.
  Index segment_count = 0;
  Index segment_steps = 0;

  const std::byte* weights = nullptr;
  Index column_bytes = 0;         // Of packed weights, over all steps.
  const void* initial = nullptr;  // What each column's sum starts from, as float or int32 like the sums. Null for 0.
  int32_t weight_zero = 0;
  // Instead of `weight_zero`, for i8_quads. Each vector's list is at its first column / kOutlierColumns.
  const Outlier* const* outliers = nullptr;
  bool keeps_order = false;  // Products are added one by one, as SkippingKernels add them. Else some go in pairs.
  bool staggers = false;     // One row may be added up in another order, which is quicker for few columns.
  // For the guarded kinds: at each depth, minus the greatest size of a weight as a signed byte. With slack.
  const int8_t* extremes = nullptr;

  const RowScale* row_scales = nullptr;
  Index row_scale_step = 0;            // In bytes.
  const float* column_sums = nullptr;  // Of the weights, for the rows' zeros. Null if those are 0.

  // For crossed products, which crossing.h describes.
  const float* column_scales = nullptr;
  struct Slice {
    Index depth = 0;          // Of the whole rows.
    Index first_step = 0;     // Of the rows.
    Index first_weights = 0;  // The same step's number in the panels.
    Index earlier_sums = 0;   // Where those of the call's first column are, in bytes from each row's address.
  } slice = {};

  Epilogue epilogue = {};
  Upcoming* upcoming = nullptr;
};

// Float products that leave out activations that are zero. The weights must be finite, and the sums are not stored raw.
struct SkippingKernels {
  // For f32 and f16. Looks at some of the activations, and does nothing if too few are zero to gain by it, which
  // depends on whether the core takes 512 bits in two halves.
  ByKind<bool (*)(const GemmCall& call, std::byte* scratch, bool halves_vectors)> multiply;
  Index (*scratch_bytes)(Index rows, Index segment_count, Index segment_steps);  // For that many rows or fewer.
};

// Products with i8_quads weights in the matrix registers of AMX. The sums are the same as without them.
struct TileKernels {
  // Does nothing if the product is too small to gain by it.
  bool (*multiply)(const GemmCall& call, std::byte* scratch);
  // 0 if no product up to this size gains. The steps are those of all segments.
  Index (*scratch_bytes)(Index rows, Index steps, Index columns);
  Index (*spin)(Index rounds);  // As in GemmKernels.
};

// Exchanges a lane of multiply_byte_groups with the output that it has in the first turn.
constexpr Index group_lane_of_bytes(Index lane) { return lane % 4 * 4 + lane / 4; }

// For many rows, weights of fewer bits are better unpacked once, to panels that have a signed byte for each.
struct UnpackingKernels {
  ByKind<void (*)(const std::byte* weights, Index columns, Index depth, std::byte* to)> unpack;
  void (*multiply_blocks)(const GemmCall& call);  // The other kinds have become i8_quads.
};
constexpr Index kUnpackedBlockBytes = kNibbleBlock + 2;

struct GemmKernels {
  Index panel_columns;
  bool halves_are_fast;
  // Instruction sets have either u8_pairs or i8_quads, and x86 without VNNI has the guarded kinds.
  ByKind<void (*)(const GemmCall& call)> multiply;
  // Keeps every multiplier busy from registers, and returns how many multiply-accumulates that was.
  Index (*spin)(WeightKind kind, Index rounds);

  const SkippingKernels* skipping = nullptr;
  const UnpackingKernels* unpacking = nullptr;
  const struct CrossingKernels* crossing = nullptr;             // Only with 16 lanes.
  const struct ShortCrossingKernels* short_crossing = nullptr;  // Only with their VNNI too.
  // For f32 and i8_quads, where columns come in groups that read as many channels as they make, and that divide a
  // vector. A segment is one tap, and `segment_steps` are the steps in one group. Each vector of columns has that many
  // vectors of weights, its turns, and the last overlaps the one before it. In turn t, lane l has the weight from
  // channel l to output l ^ t; for bytes, from quad l % 4 to output group_lane_of_bytes(l ^ t). They need `initial`,
  // and take no `weight_zero`, row scales or raw sums. Either may be null.
  void (*multiply_float_groups)(const GemmCall& call) = nullptr;
  void (*multiply_byte_groups)(const GemmCall& call) = nullptr;
  Storage byte_storage = Storage::u8;  // Of the activations of i8_quads and i4_blocks.
  bool splits_pairs = false;           // A vector of pairs has its columns' first weights, then their second ones.
  bool joins_quads = false;            // A panel of quads is [two steps][column][8 bytes], and ends on a whole pair.
};

}  // namespace slipstream::kernels
