#include "kernels/gemm.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <vector>

#include "base/buffer.h"
#include "base/half.h"
#include "kernels/table.h"
#include "testing/case_stride.h"

namespace slipstream::kernels {
namespace {

// Raw sums show an error of one, which requantisation would round away.
void expect_exact_guarded_sums(const Table& table, WeightKind kind, unsigned seed) {
  const GemmKernels& gemm = *table.gemm;
  std::mt19937 random(seed);
  const auto pick = [&](Index min, Index max) { return std::uniform_int_distribution<Index>(min, max)(random); };
  const bool signed_inputs = kind == WeightKind::u8_guarded;
  const Index rows = pick(1, 20), columns = table.lanes * pick(1, 12), steps = pick(1, 70), segments = pick(1, 3);
  const Index depth = 4 * steps * segments, lowest_input = signed_inputs ? -128 : 0,
              lowest_weight = signed_inputs ? 0 : -128;

  // Small values, with a few pairs around the sums at which the kernels stop being safe, and at both ends.
  std::vector<Index> inputs(rows * depth);
  // Some reach the sizes at which four steps, or eight, stop fitting 16 bits.
  const Index typical = std::array<Index, 6>{9, 16, 17, 32, 33, 40}[pick(0, 5)], jitter = pick(0, 1) == 0 ? 1 : typical;
  const Index sign = signed_inputs && pick(0, 1) == 0 ? -1 : 1;
  for (Index& input : inputs)
    input = sign * (typical - pick(0, jitter)) * (signed_inputs && jitter > 1 && pick(0, 3) == 0 ? -1 : 1);
  for (Index spike = pick(0, rows * depth / 200) * pick(0, 1); spike > 0; --spike) {
    const Index at = 2 * pick(0, rows * depth / 2 - 1), sum = std::min<Index>(128 * pick(0, 4) + pick(-3, 3), 510);
    const Index first = pick(std::max<Index>(0, sum - 255), std::clamp<Index>(sum, 0, 255));
    inputs[at] = lowest_input + first;
    inputs[at + 1] = lowest_input + std::max<Index>(sum - first, 0);
  }
  const auto weight_zero = static_cast<int32_t>(pick(0, 1) * pick(-20, 128));
  std::vector<int8_t> packed(columns * depth), extremes(depth + 64);
  std::vector<int32_t> expected(rows * columns), actual(rows * columns);
  for (Index column = 0; column < columns; ++column) {
    const Index panel = column - column % gemm.panel_columns, end = 255 * pick(0, 1);
    const Index width = std::min(gemm.panel_columns, columns - panel);
    for (Index k = 0; k < depth; ++k) {
      const Index weight = lowest_weight + std::abs(end - pick(0, 1));
      packed[panel * depth + (k / 4 * width + column - panel) * 4 + k % 4] = static_cast<int8_t>(weight);
      extremes[k] = std::min(extremes[k], static_cast<int8_t>(-std::abs(weight - lowest_weight - 128)));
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
  gemm.multiply[kind]({.rows = rows,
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
  std::vector<const Table*> tables = available_tables();
  std::erase_if(tables, [](const Table* table) { return table->gemm->multiply[WeightKind::i8_guarded] == nullptr; });
  if (tables.empty()) GTEST_SKIP() << "it needs AVX2";
  for (const Table* table : tables) {
    SCOPED_TRACE(to_string(table->isa));
    for (unsigned seed = 0; seed < 600 / testing::case_stride() && !HasFailure(); ++seed)
      expect_exact_guarded_sums(*table, seed % 2 == 0 ? WeightKind::i8_guarded : WeightKind::u8_guarded, seed);
  }
}

// Windows of one to four pixels along lines of any length, of which the first and the last may be cut.
void expect_exact_sums_along_lines(const Table& table, unsigned seed) {
  std::mt19937 random(seed);
  const auto pick = [&](Index min, Index max) { return std::uniform_int_distribution<Index>(min, max)(random); };
  const Index width = pick(6, 50), lines = pick(1, 4), columns = table.lanes * pick(1, 2), segments = pick(1, 3);
  const Index channels = 4 * pick(1, 5), taps = seed % 2 == 0 ? 3 : pick(1, 4), stride = seed % 4 == 3 ? 2 : 1;
  const Index first_x = pick(0, 1) * pick(0, width - 1), all = lines * width - first_x;
  const Index rows = pick(0, 1) == 0 ? all : pick(1, all), length = taps * channels, depth = segments * length;
  const Index line_step = (width * stride + taps) * channels;
  std::vector<uint8_t> image((lines + segments) * line_step);
  for (uint8_t& byte : image) byte = static_cast<uint8_t>(random());
  const Buffer weights(columns * depth);
  std::generate_n(weights.data(), weights.size(), [&] { return static_cast<std::byte>(random()); });
  std::vector<int32_t> initial(columns + kColumnSlack), expected(lines * width * columns), actual(expected.size());
  for (int32_t& first : initial) first = static_cast<int32_t>(pick(-1000, 1000));
  const auto weight_zero = static_cast<int32_t>(pick(0, 1) * pick(-128, 127));

  for (Index pixel = first_x; pixel < first_x + rows; ++pixel) {
    const uint8_t* window = &image[pixel / width * line_step + pixel % width * stride * channels];
    for (Index column = 0; column < columns; ++column) {
      int32_t sum = initial[column];
      for (Index k = 0; k < depth; ++k) {
        const auto weight = static_cast<int8_t>(weights.data()[(k / 4 * columns + column) * 4 + k % 4]);
        sum += window[k / length * line_step + k % length] * (weight - weight_zero);
      }
      expected[pixel * columns + column] = sum;
    }
  }
  const Index starts[] = {0, line_step, 2 * line_step};
  table.gemm->multiply[WeightKind::i8_quads](
      {.rows = rows,
       .columns = columns,
       .width = width,
       .first_x = first_x,
       .activations = {reinterpret_cast<std::byte*>(image.data()), stride * channels, line_step},
       .out = {reinterpret_cast<std::byte*>(actual.data()), 4 * columns, 4 * columns * width},
       .segments = starts,
       .segment_count = segments,
       .segment_steps = length / 4,
       .weights = weights.data(),
       .column_bytes = depth,
       .initial = initial.data(),
       .weight_zero = weight_zero,
       .epilogue = {.storage = Storage::i32}});
  EXPECT_TRUE(actual == expected) << "seed " << seed;
}

TEST(Gemm, NarrowByteProductsCoverEachLineExactly) {
  std::vector<const Table*> tables = available_tables();
  std::erase_if(tables, [](const Table* table) {
    return table->lanes != 16 || table->gemm->multiply[WeightKind::i8_quads] == nullptr;
  });
  if (tables.empty()) GTEST_SKIP() << "it needs AVX-512 with VNNI, or its emulation";
  for (const Table* table : tables) {
    SCOPED_TRACE(to_string(table->isa));
    for (unsigned seed = 0; seed < 400 / testing::case_stride() && !HasFailure(); ++seed)
      expect_exact_sums_along_lines(*table, seed);
  }
}

// Returns whether the product was large enough for tiles.
bool expect_same_sums_in_tiles(const Table& table, unsigned seed) {
  std::mt19937 random(seed);
  const auto pick = [&](Index min, Index max) { return std::uniform_int_distribution<Index>(min, max)(random); };
  const auto draw = [&](Index count) {
    std::vector<int32_t> words(count);
    for (int32_t& word : words) word = static_cast<int32_t>(random());
    return words;
  };
  const Index rows = pick(10, 100), width = pick(1, 50), columns = table.lanes * pick(1, 10), segments = pick(1, 3);
  const Index steps = pick(0, 3) == 0 ? 16 * pick(1, 3) : pick(5, 50), depth = 4 * steps * segments;
  const Index lines = ceil_div(rows, width) + 1, line_step = depth * (width + 1);
  std::vector<int32_t> inputs = draw(lines * line_step / 4), initial = draw(columns + kColumnSlack);
  for (int32_t& first : initial) first /= 4;
  const Buffer weights(columns * depth);
  std::memcpy(weights.data(), draw(columns * depth / 4).data(), weights.size());

  const auto walk = [&](std::vector<int32_t>& image) {
    return Walk{reinterpret_cast<std::byte*>(image.data()), 4 * columns, 4 * columns * width};
  };
  std::vector<int32_t> expected(lines * width * columns), actual(expected.size());
  const Index starts[] = {depth - 4 * steps, 0, 4 * steps};
  GemmCall call{.rows = rows,
                .columns = columns,
                .width = width,
                .first_x = pick(0, width - 1),
                .activations = {reinterpret_cast<std::byte*>(inputs.data()), depth, line_step},
                .out = walk(expected),
                .segments = starts,
                .segment_count = segments,
                .segment_steps = steps,
                .weights = weights.data(),
                .column_bytes = depth,
                .initial = pick(0, 1) == 0 ? nullptr : initial.data(),
                .weight_zero = static_cast<int32_t>(pick(0, 1) * pick(-128, 127)),
                .epilogue = {.storage = Storage::i32}};
  table.gemm->multiply[WeightKind::i8_quads](call);
  call.out = walk(actual);
  const Buffer scratch(table.tiles->scratch_bytes(rows, steps * segments, columns));
  std::fill_n(scratch.data(), scratch.size(), std::byte{0xA5});
  const bool done = table.tiles->multiply(call, scratch.data());
  EXPECT_EQ(done, scratch.size() > 0) << "seed " << seed;
  EXPECT_TRUE(actual == (done ? expected : std::vector<int32_t>(expected.size()))) << "seed " << seed;
  return done;
}

TEST(Gemm, TilesChangeNoSum) {
  std::vector<const Table*> tables = available_tables();
  std::erase_if(tables, [](const Table* table) { return table->tiles == nullptr; });
  if (tables.empty()) GTEST_SKIP() << "it needs AMX, or its emulation";
  for (const Table* table : tables) {
    SCOPED_TRACE(to_string(table->isa));
    unsigned tried = 0, done = 0;
    for (; tried < 100 / testing::case_stride() && !HasFailure(); ++tried)
      done += expect_same_sums_in_tiles(*table, tried) ? 1 : 0;
    EXPECT_GT(2 * done, tried);
  }
}

// Returns whether the shape was one in which zeros are skipped.
bool expect_same_sums_with_skipping(const Table& table, WeightKind kind, unsigned seed, bool is_one_row) {
  std::mt19937 random(seed);
  const auto pick = [&](Index min, Index max) { return std::uniform_int_distribution<Index>(min, max)(random); };
  const auto draw = [&](Index count) {
    std::vector<float> values(count);
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
    return values;
  };
  const Index rows = is_one_row ? 1 : pick(20, 140), width = is_one_row ? 1 : pick(1, 50);
  const Index columns = pick(is_one_row ? 1 : 4 * table.lanes, 20 * table.lanes);
  const Index steps = pick(48, 140), segments = is_one_row ? 1 : pick(1, 3), depth = steps * segments,
              lines = ceil_div(rows, width) + 1;
  const Index weight_bytes = kind == WeightKind::f16 ? 2 : 4, line_step = 4 * depth * (width + 1);
  std::vector<float> inputs = draw(lines * line_step / 4), residual = draw(lines * width * columns);
  for (float& input : inputs) input = pick(0, 11) == 0 ? input : 0;
  // Every arrangement of random weights is as good as another.
  const std::vector<float> floats = draw(round_up(columns, table.lanes) * depth),
                           initial = draw(columns + kColumnSlack);
  std::vector<Half> halves(floats.size());
  std::transform(floats.begin(), floats.end(), halves.begin(), to_half);
  const Buffer weights(std::ssize(floats) * weight_bytes);
  std::memcpy(weights.data(), kind == WeightKind::f16 ? static_cast<const void*>(halves.data()) : floats.data(),
              weights.size());

  const auto walk = [&](std::vector<float>& image) {
    return Walk{reinterpret_cast<std::byte*>(image.data()), 4 * columns, 4 * columns * width};
  };
  std::vector<float> expected(residual.size()), actual(residual.size());
  const Index starts[] = {4 * (depth - steps), 0, 4 * steps};
  GemmCall call{.rows = rows,
                .columns = columns,
                .width = width,
                .first_x = pick(0, width - 1),
                .activations = {reinterpret_cast<std::byte*>(inputs.data()), 4 * depth, line_step},
                .out = walk(expected),
                .residual = walk(residual),
                .segments = starts,
                .segment_count = segments,
                .segment_steps = steps,
                .weights = weights.data(),
                .column_bytes = depth * weight_bytes,
                .initial = pick(0, 1) == 0 ? nullptr : initial.data(),
                .keeps_order = true,
                .epilogue = {.residual_columns = pick(0, 1) * pick(1, columns), .min = -0.5F}};
  table.gemm->multiply[kind](call);
  call.out = walk(actual);
  const SkippingKernels& skipping = *table.gemm->skipping;
  const Buffer scratch(skipping.scratch_bytes(rows, segments, steps));
  const bool skips = skipping.multiply[kind](call, scratch.data(), seed % 4 >= 2);
  EXPECT_TRUE(actual == (skips ? expected : std::vector<float>(expected.size()))) << "seed " << seed;

  std::fill(inputs.begin(), inputs.end(), 1.0F);
  EXPECT_FALSE(skipping.multiply[kind](call, scratch.data(), seed % 4 >= 2)) << "seed " << seed;
  return skips;
}

TEST(Gemm, SkippingZerosChangesNoSum) {
  if (best_table().gemm->skipping == nullptr) GTEST_SKIP() << "this processor has no such kernels";
  for (const Table* table : available_tables()) {
    unsigned tried = 0, skipped = 0;
    for (; tried < 24 / std::min(testing::case_stride(), 4U) && !HasFailure(); ++tried) {
      skipped +=
          expect_same_sums_with_skipping(*table, tried % 2 == 0 ? WeightKind::f32 : WeightKind::f16, tried, false) ? 1
                                                                                                                   : 0;
    }
    EXPECT_GT(2 * skipped, tried) << table->lanes << " lanes";
    for (unsigned seed = 0; seed < 60; ++seed)
      EXPECT_TRUE(
          expect_same_sums_with_skipping(*table, seed % 2 == 0 ? WeightKind::f32 : WeightKind::f16, seed, true));
  }
}

}  // namespace
}  // namespace slipstream::kernels
