#include "kernels/sparse.h"

#include "kernels/isa/finish.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

using Square = F32[kLanes][1];

// Takes turns between two vectors, kRun lanes at a time, from the low or the high half of every kGroup lanes.
template <int kRun, int kGroup, int kHalf>
struct TakeTurns {
  static constexpr int lane(int i) {
    const int turn = i % kGroup / kRun;
    return turn % 2 * kLanes + i / kGroup * kGroup + kHalf * kGroup / 2 + turn / 2 * kRun + i % kRun;
  }
};

template <int kRun, int kGroup, int kDistance>
SLIPSTREAM_INLINE void exchange(Square& x) {
  SLIPSTREAM_UNROLL for (int i = 0; i < kLanes; ++i) {
    if ((i & kDistance) != 0) continue;
    const F32 a = x[i][0], b = x[i + kDistance][0];
    x[i][0] = shuffle<TakeTurns<kRun, kGroup, 0>>(a, b);
    x[i + kDistance][0] = shuffle<TakeTurns<kRun, kGroup, 1>>(a, b);
  }
}

// First within groups of four lanes, where shuffles are cheapest, and then the groups.
SLIPSTREAM_INLINE void transpose(Square& x) {
  exchange<1, 4, 2>(x);
  exchange<1, 4, 1>(x);
  if constexpr (kLanes >= 8) exchange<4, 8, 4>(x);
  if constexpr (kLanes >= 16) exchange<8, 16, 8>(x);
}

// Puts a vector of rows into every kSparseVectors-th of `to`. Past the last row, it repeats that one.
void turn_activations(const SparseCall& call, Index first, F32* to) {
  const float* rows[kLanes];
  SLIPSTREAM_UNROLL for (int r = 0; r < kLanes; ++r) {
    rows[r] = reinterpret_cast<const float*>(call.activations.first +
                                             least(first + r, call.rows - 1) * call.activations.step);
  }
  for_each_vector(call.depth, [&](Index k, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
    Square x;
    SLIPSTREAM_UNROLL for (int r = 0; r < kLanes; ++r) x[r][0] = load(rows[r] + k, rest...);
    transpose(x);
    SLIPSTREAM_UNROLL for (int i = 0; i < kLanes; ++i) to[(k + i) * kSparseVectors] = x[i][0];
  });
}

// Sums `count` columns, and returns the weights after theirs.
template <int kVectors>
[[gnu::noinline]] const SparseWeight* sum_columns(const SparseWeight* weights, const uint32_t* counts,
                                                  const float* initial, Index count, const std::byte* turned,
                                                  F32 (*out)[kSparseVectors]) {
  const auto add = [turned](F32(&sums)[kVectors], const SparseWeight& weight) SLIPSTREAM_INLINE_LAMBDA {
    const auto* activations = reinterpret_cast<const F32*>(turned + weight.offset);
    const F32 value = load_splat(&weight.value);
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = fma(value, activations[v], sums[v]);
  };
  for (Index column = 0; column < count; ++column) {
    F32 even[kVectors], odd[kVectors] = {};  // One set of sums would wait for itself.
    SLIPSTREAM_UNROLL for (F32& sum : even) sum = splat(initial[column]);
    const SparseWeight* const end = weights + counts[column];
    if (counts[column] % 2 != 0) add(odd, *weights++);
    for (; weights != end; weights += 2) {
      add(even, weights[0]);
      add(odd, weights[1]);
    }
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) out[column][v] = even[v] + odd[v];
  }
  return weights;
}

// `sums` has a vector of rows for each column, kSparseVectors apart.
SLIPSTREAM_INLINE void finish_square(const SparseCall& call, const F32* sums, Index first, Index column) {
  Square x;
  SLIPSTREAM_UNROLL for (int i = 0; i < kLanes; ++i) x[i][0] = sums[i * kSparseVectors];
  transpose(x);
  const auto rows_from = [&](Index row) SLIPSTREAM_INLINE_LAMBDA {
    return EvenRows{{call.out.first + row * call.out.step, call.out.step},
                    {call.residual.first + row * call.residual.step, call.residual.step}};
  };
  if (first + kLanes <= call.rows && column + kLanes <= call.columns)
    return finish(x, call.epilogue, rows_from(first), column);
  F32 spilled[kLanes];
  SLIPSTREAM_UNROLL for (int r = 0; r < kLanes; ++r) spilled[r] = x[r][0];
  for (Index row = first; row < least(first + kLanes, call.rows); ++row)
    finish_column<1>(&spilled[row - first], 0, call.epilogue, rows_from(row), column, call.columns - column);
}

void multiply(const SparseCall& call, std::byte* scratch) {
  static_assert(kSparseVectors == 4);
  constexpr decltype(&sum_columns<1>) kSummers[] = {sum_columns<1>, sum_columns<2>, sum_columns<3>, sum_columns<4>};
  F32 sums[kLanes][kSparseVectors] = {};
  for (Index first = 0, vectors = 0; first < call.rows; first += vectors * kLanes) {
    const Index left = ceil_div(call.rows - first, kLanes);
    vectors = left == kSparseVectors + 1 ? kSparseVectors - 1 : least<Index>(left, kSparseVectors);
    for (Index v = 0; v < vectors; ++v) turn_activations(call, first + v * kLanes, reinterpret_cast<F32*>(scratch) + v);
    const SparseWeight* weights = call.weights;
    for (Index column = 0; column < call.columns; column += kLanes) {
      weights = kSummers[vectors - 1](weights, call.counts + column, call.initial + column,
                                      least<Index>(call.columns - column, kLanes), scratch, sums);
      for (Index v = 0; v < vectors; ++v) finish_square(call, &sums[0][v], first + v * kLanes, column);
    }
  }
}

}  // namespace

extern const SparseKernels sparse_kernels = {.multiply = multiply};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
