// Constant weights, packed for the GEMM kernels.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/cpu/builder.h"
#include "backends/cpu/outliers.h"
#include "backends/cpu/tasks.h"
#include "kernels/gemm.h"

namespace slipstream::cpu {

using kernels::WeightKind;

constexpr bool takes_floats(WeightKind kind) { return kind <= WeightKind::i8_floats; }
// Weights of one column in one step.
constexpr Index step_depth(WeightKind kind) { return takes_floats(kind) ? 1 : (kind <= WeightKind::u8_pairs ? 2 : 4); }
constexpr bool has_float_sums(WeightKind kind) { return takes_floats(kind) || kind == WeightKind::i4_blocks; }
// Steps whose weights share their bytes.
constexpr Index packed_steps(WeightKind kind) {
  return kind == WeightKind::i4_quads ? 2 : (kind == WeightKind::i2_quads ? 4 : 1);
}
std::string_view name_of(WeightKind kind);

// The guarded kernels are fast while activations stay near 0 as unsigned bytes, or near 128 and so near 0 as signed
// ones. Most values lie near the zero point, which is given as that of uint8. Nothing if there are no such kernels.
std::optional<WeightKind> guarded_kind(const kernels::GemmKernels& gemm, Index steps, int32_t zero);

// How the kernel takes its activations.
kernels::Storage activation_storage(const kernels::GemmKernels& gemm, WeightKind kind);

// The stored number that stands for 0 in a row that was quantised on the fly. Shorts are centred.
inline int32_t stored_zero(kernels::RowScale scale, kernels::Storage storage) {
  if (size_of(storage) > 1) return 0;
  return static_cast<int32_t>(scale.zero) - (storage == kernels::Storage::i8 ? 128 : 0);
}

// `count` elements of a tensor, `stride` apart from `from`, that go to a column from depth `to` on.
struct WeightRun {
  Index to, from, count, stride = 1;
};

// Where a matrix's weights are in a constant tensor. Places that no run fills are zero.
struct MatrixSource {
  const Tensor& tensor;
  Index columns;
  Index depth;  // A multiple of the kind's step, or of its block.
  // Lists a column's runs, and returns its position among the tensor's per-channel scales.
  std::function<Index(Index column, std::vector<WeightRun>& runs)> runs;
  std::string layout;  // Tells this arrangement from any other of the same constant.
  // Quantised weights are packed as centred integers, and the caller applies their scales, unless this is set (with
  // f32) or the scales are per block.
  bool dequantizes = false;
  bool meets_zeros = false;                 // So many of its float activations are zero that leaving them out may pay.
  const kernels::Table* kernels = nullptr;  // That will read it, if they are not the builder's.
  bool may_cross = false;                   // See crossed_matrix.h.
  Index segment_steps = 0;                  // Of its products. If they are given, it may have outliers.
  bool has_narrow_panels = false;           // Of one vector, which no GEMM reads.
};

struct PackedMatrix {
  WeightKind kind;
  Index columns, depth;
  Index column_bytes;
  std::shared_ptr<std::byte> data;
  int32_t weight_zero = 0;
  Outliers outliers = {};
  bool skips_zeros = false;  // It meets many, and all its weights are finite.
  // Of each column's centred weights, times their scales if those are per block. Only where activations are bytes.
  std::vector<int32_t> sums = {};
  std::vector<float> float_sums = {};
  std::vector<int8_t> extremes = {};  // As in GemmCall.
  std::vector<float> steps = {};      // Of each column, if float weights were rounded to i16_pairs.
  std::vector<float> balance = {};    // If it is crossed: its factors, column scales and column crosses.

  bool is_crossed() const { return !balance.empty(); }
  Index bytes() const { return columns * column_bytes; }
  kernels::Upcoming memory_of(Range some) const {
    return {data.get() + some.begin * column_bytes, data.get() + some.end * column_bytes};
  }
};

// Packs once per constant and layout.
std::shared_ptr<const PackedMatrix> pack_matrix(const Builder& builder, const MatrixSource& source, WeightKind kind);

void set_weights(kernels::GemmCall& call, const PackedMatrix& matrix);
void skip_columns(kernels::GemmCall& call, Index columns);

// GemmCall::initial for a bias in the sums' units, which may be empty, and activations with this zero point. `sums`
// are those of each column's weights.
std::vector<int32_t> first_sums(std::span<const double> bias, Index columns, WeightKind kind, int32_t input_zero,
                                std::span<const int32_t> sums);

// A scale that holds for all rows goes into `some` of the columns' own scales and first sums, which takes it out of
// every tile. Those are then in `scratch`.
void fold_image_scale(const kernels::ConvertKernels& convert, kernels::RowScale scale, kernels::Storage storage,
                      std::span<const int32_t> sums, Index columns, Range some, std::byte* scratch,
                      kernels::GemmCall& call);
constexpr Index folded_scale_bytes(Index columns) { return 8 * (columns + kernels::kColumnSlack); }

// Computes a range of the matrix's columns, which starts on a panel. `call` describes the whole product but for the
// weights, and is used up. Columns are taken in blocks whose weights stay in the cache while all rows pass. A matrix
// that skips zeros needs the `scratch` of SkippingKernels, and `tiles` need theirs.
void multiply(const kernels::GemmKernels& gemm, const PackedMatrix& matrix, kernels::GemmCall& call, Range columns,
              std::byte* scratch = nullptr, const kernels::TileKernels* tiles = nullptr);

// Widening nibbles, bytes to floats, or on most cores halves, takes turns from the multipliers. For many rows it pays
// to widen a block of columns once, into scratch. Returns the bytes that this takes, or 0 if it does not pay.
Index widening_scratch_bytes(const kernels::Table& kernels, const PackedMatrix& matrix, Index rows);
// As `multiply`, with the same sums. The scratch must also do for skipping zeros, and that of `tiles` follows it.
void multiply_widened(const kernels::Table& kernels, const PackedMatrix& matrix, kernels::GemmCall& call, Range columns,
                      std::byte* scratch, const kernels::TileKernels* tiles = nullptr);

}  // namespace slipstream::cpu
