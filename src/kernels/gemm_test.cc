#include "kernels/gemm.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "base/buffer.h"
#include "kernels/table.h"

namespace slipstream::kernels {
namespace {

// Raw sums show an error of one, which requantisation would round away.
void expect_exact_guarded_sums(const GemmKernels& gemm, WeightKind kind, unsigned seed) {
  std::mt19937 random(seed);
  const auto pick = [&](Index min, Index max) { return std::uniform_int_distribution<Index>(min, max)(random); };
  const bool signed_inputs = kind == WeightKind::u8_guarded;
  const Index rows = pick(1, 20), columns = gemm.panel_columns * pick(1, 5), steps = pick(1, 20), segments = pick(1, 3);
  const Index depth = 4 * steps * segments, lowest_input = signed_inputs ? -128 : 0,
              lowest_weight = signed_inputs ? 0 : -128;

  // Small values, with a few pairs around the sums at which the kernels stop being safe, and at both ends.
  std::vector<Index> inputs(rows * depth);
  for (Index& input : inputs) input = pick(0, 9);
  for (Index spike = pick(0, rows * depth / 100); spike > 0; --spike) {
    const Index at = 2 * pick(0, rows * depth / 2 - 1), sum = std::min<Index>(128 * pick(0, 4) + pick(-3, 3), 510);
    const Index first = pick(std::max<Index>(0, sum - 255), std::clamp<Index>(sum, 0, 255));
    inputs[at] = lowest_input + first;
    inputs[at + 1] = lowest_input + std::max<Index>(sum - first, 0);
  }
  const auto weight_zero = static_cast<int32_t>(pick(0, 1) * pick(-20, 128));
  std::vector<int8_t> packed(columns * depth), extremes(depth + 32);
  std::vector<int32_t> expected(rows * columns), actual(rows * columns);
  for (Index column = 0; column < columns; ++column) {
    const Index panel = column - column % gemm.panel_columns, end = 255 * pick(0, 1);
    for (Index k = 0; k < depth; ++k) {
      const Index weight = lowest_weight + std::abs(end - pick(0, 1));
      packed[panel * depth + (k / 4 * gemm.panel_columns + column - panel) * 4 + k % 4] = static_cast<int8_t>(weight);
      extremes[k] = std::min(extremes[k], static_cast<int8_t>(-std::abs(weight)));
      for (Index row = 0; row < rows; ++row) {
        expected[row * columns + column] += static_cast<int32_t>(inputs[row * depth + k] * (weight - weight_zero));
      }
    }
  }

  std::vector<std::byte> bytes(inputs.size());
  std::transform(inputs.begin(), inputs.end(), bytes.begin(),
                 [](Index input) { return static_cast<std::byte>(input); });
  const Buffer weights(std::ssize(packed));
  std::memcpy(weights.data(), packed.data(), packed.size());
  const Index starts[] = {0, 4 * steps, 8 * steps};
  gemm.multiply[static_cast<int>(kind)]({.rows = rows,
                                         .columns = columns,
                                         .activations = {bytes.data(), depth},
                                         .out = {reinterpret_cast<std::byte*>(actual.data()), 4 * columns},
                                         .segments = starts,
                                         .segment_count = segments,
                                         .segment_steps = steps,
                                         .weights = weights.data(),
                                         .column_bytes = depth,
                                         .weight_zero = weight_zero,
                                         .extremes = extremes.data(),
                                         .epilogue = {.storage = Storage::i32}});
  EXPECT_EQ(actual, expected) << "seed " << seed;
}

TEST(Gemm, GuardedProductsNeverSaturate) {
  const GemmKernels& gemm = *best_table(Isa::avx2).gemm;
  if (gemm.multiply[static_cast<int>(WeightKind::i8_guarded)] == nullptr) GTEST_SKIP() << "it needs AVX2";
  for (unsigned seed = 0; seed < 400 && !HasFailure(); ++seed) {
    expect_exact_guarded_sums(gemm, seed % 2 == 0 ? WeightKind::i8_guarded : WeightKind::u8_guarded, seed);
  }
}

}  // namespace
}  // namespace slipstream::kernels
