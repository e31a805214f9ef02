#include <gtest/gtest.h>

#include <limits>

#include "testing/case_stride.h"
#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

using enum DType;
using ops::Attention;

constexpr float kInfinity = std::numeric_limits<float>::infinity(), kLowest = std::numeric_limits<float>::lowest();

Attention::Layout any_layout(TestGraph& t) {
  return t.one_of({Attention::sequence_first, Attention::heads_first, Attention::sequence_last});
}

TEST(Attention, RandomShapesLayoutsAndMasks) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const auto layout = [&] { return t.one_of({Attention::sequence_first, Attention::heads_first}); };
    const Attention op{
        t.one_of({0.0F, 0.7F}), t.one_of({0.0F, 0.0F, 2.0F}), layout(), any_layout(t), any_layout(t), layout()};
    const Index batch = t.pick(1, 2), shared = t.pick(1, 2), heads = shared * t.one_of<Index>({1, 2, 3});
    const Index queries = t.one_of<Index>({1, 1, 2, 3, 16, 33, 37, 44}),
                keys = seed % 4 == 0 ? t.pick(145, 300) : t.pick(1, 30);
    const Index depth = t.pick(1, 20);
    const auto operand = [&](Attention::Layout order, Index count, Index length, Index width) {
      return t.input(f32, permuted({batch, count, length, width}, head_order(order)));
    };
    Dims mask = {batch, heads, queries, keys};
    for (Index& extent : mask) extent = t.pick(0, 2) == 0 ? 1 : extent;
    t.add(op, {operand(op.query, heads, queries, depth), operand(op.key, shared, keys, depth),
               operand(op.value, shared, keys, t.pick(1, 40)),
               t.pick(0, 2) == 0 ? kNoTensor : t.input(f32, mask, {}, {-5, 5})});
    EXPECT_EQ(expect_matches_reference(t, {.absolute = 3e-6}), "attention\n");
  }
}

// Queries beyond the last whole vector take another kernel. They must be the same ones however threads share a head.
TEST(Attention, LeftoverQueriesOfASharedHead) {
  for (const Index queries : {129, 194, 259}) {
    SCOPED_TRACE(queries);
    TestGraph t(0);
    const TensorId key = t.input(f32, {1, 100, 1, 32});
    t.add(Attention{}, {t.input(f32, {1, queries, 1, 32}), key, key, kNoTensor});
    EXPECT_EQ(expect_matches_reference(t, {.absolute = 3e-6}, {.crosses_products = false}), "attention\n");
  }
}

// Rows of a mask that are equal take a shortcut, which a single other value must prevent, wherever it lies.
TEST(Attention, MasksWithEqualRows) {
  for (unsigned seed = 0; seed < 80; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const Index queries = t.one_of<Index>({10, 33, 40}), keys = t.one_of<Index>({5, 37, 150});
    const Index batch = t.pick(1, 2), masks = t.pick(1, batch), heads = t.pick(1, 2);
    const TensorId mask = t.input(f32, {masks, 1, queries, keys}), key = t.input(f32, {batch, keys, heads, 8});
    const float offsets[] = {0, -kInfinity, 1.5F};
    for (Index i = 0; i < masks * queries * keys; ++i) t.set(mask, i, offsets[i % keys % 3]);
    const Index row = t.pick(0, masks - 1) * queries + t.one_of<Index>({0, 1, queries - 1, t.pick(0, queries - 1)});
    if (seed % 4 != 0) t.set(mask, row * keys + t.one_of<Index>({0, keys - 1, t.pick(0, keys - 1)}), 4);
    t.add(Attention{}, {t.input(f32, {batch, queries, heads, 8}), key, key, mask});
    EXPECT_EQ(expect_matches_reference(t, {.absolute = 3e-6}), "attention\n");
  }
}

// Query 0 sees no key, and so gives NaN; query 1 sees none until the last block.
TEST(Attention, InfiniteMasks) {
  constexpr Index kKeys = 300;
  TestGraph t(1);
  const TensorId mask = t.input(f32, {20, kKeys}), keys = t.input(f32, {1, kKeys, 1, 8});
  for (Index i = 0; i < 2 * kKeys - 3; ++i) t.set(mask, i, -kInfinity);
  t.add(Attention{}, {t.input(f32, {1, 20, 1, 8}), keys, keys, mask});
  expect_matches_reference(t, {.absolute = 3e-6});
}

// One projection holds all three, either one after the other or head by head.
TEST(Attention, ReadsSlicesOfAJointProjectionInPlace) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const int32_t length = t.one_of({1, 3, 21}), heads = 3, depth = 5;
    const bool by_head = seed % 2 == 0;
    const TensorId joint =
        t.input(f32, by_head ? Dims{2, length, heads, Index{3} * depth} : Dims{2, length, 3, Index{heads} * depth});
    const auto part = [&](int32_t number) {
      TensorId x =
          by_head ? t.add(ops::Slice{}, {joint, t.integers({0, 0, 0, number * depth}), t.integers({-1, -1, -1, depth})})
                  : t.add(ops::Slice{}, {joint, t.integers({0, 0, number, 0}), t.integers({-1, -1, 1, -1})});
      if (number < 2 && t.pick(0, 1) == 0)
        x = t.add(ops::Binary{ops::Binary::mul}, {x, t.constant(f32, {}, {}, {0.5, 2})});
      return t.add(ops::Reshape{{2, length, heads, depth}}, {x});
    };
    t.add(Attention{}, {part(0), part(1), part(2), kNoTensor});
    EXPECT_EQ(expect_matches_reference(t, {.absolute = 3e-6}), "attention\n");
  }
}

// One head of keys and values, shared by several of queries.
void attend_to_cache(TestGraph& t, Index heads, Index queries, Index keys, Index depth, TensorId mask) {
  const Attention op{.key = any_layout(t), .value = any_layout(t)};
  const auto cache = [&](Attention::Layout order) {
    return t.input(f32, permuted({1, 1, keys, depth}, head_order(order)));
  };
  t.add(op, {t.input(f32, {1, queries, heads, depth}), cache(op.key), cache(op.value), mask});
}

// The keys are cut into parts, which threads share.
TEST(Attention, DecodingOverALongCache) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const Index heads = t.one_of<Index>({1, 4, 5, 12}), keys = t.pick(300, 1100);
    attend_to_cache(t, heads, 1, keys, t.one_of<Index>({37, 64}), t.input(f32, {heads, 1, keys}, {}, {-5, 5}));
    expect_matches_reference(t, {.absolute = 3e-6});
  }
}

// Each query sees a window that ends at its own position. Now and then one sees nothing, or a single key far away.
TEST(Attention, HiddenKeysAtEitherEnd) {
  for (unsigned seed = 0; seed < 48; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const Index queries = t.one_of<Index>({1, 3, 20, 49, 70}), keys = t.one_of<Index>({80, 330, 600});
    const Index position = t.pick(0, keys - queries), window = t.one_of<Index>({1, 40, keys});
    const float hidden = t.one_of({-kInfinity, kLowest, -1e9F});
    const TensorId mask = t.input(f32, {queries, keys});
    const Index odd = t.pick(0, queries - 1);
    for (Index i = 0; i < queries * keys; ++i) {
      const Index age = position + i / keys - i % keys;
      if (age < 0 || age >= window) t.set(mask, i, hidden);
      if (seed % 4 == 0 && i / keys == odd) t.set(mask, i, seed % 8 == 0 ? kLowest : -kInfinity);
    }
    if (seed % 4 == 1) t.set(mask, odd * keys + t.pick(0, keys - 1), 1);
    attend_to_cache(t, t.pick(1, 2), queries, keys, 9, mask);
    expect_matches_reference(t, {.absolute = 3e-6});
  }
}

void expect_crossed_and_close(const TestGraph& t) {
  expect_matches_reference(t, {.absolute = 3e-6}, {.crosses_products = true});
  for (const kernels::Table* table : tested_tables()) {
    if (table->lanes < 16) continue;
    const auto backend = make_cpu_backend({.isa_cap = table->isa, .crosses_products = true});
    EXPECT_EQ(run_guarded(*backend, t.finished(), t.input_values, 1).kernels.front(), "attention crossed");
    break;
  }
}

TEST(Attention, CrossedProducts) {
  for (unsigned seed = 0; seed < 12; seed += case_stride()) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const Index queries = t.pick(256, 330), keys = t.pick(48, 170);
    TensorId mask = seed % 3 == 0 ? kNoTensor : t.input(f32, {queries, keys}, {}, {-5, 5});
    for (Index i = 0; seed % 3 == 1 && i < queries * keys; ++i) t.set(mask, i, i % keys > i / keys ? -kInfinity : 0);
    const Attention op{t.one_of({0.0F, 0.3F}), t.one_of({0.0F, 0.0F, 2.0F}), Attention::sequence_first, any_layout(t),
                       any_layout(t)};
    const Index depth = t.pick(32, 50);
    const auto operand = [&](Attention::Layout order, Index length, Index width) {
      return t.input(f32, permuted({1, 1, length, width}, head_order(order)));
    };
    t.add(op, {operand(op.query, queries, depth), operand(op.key, keys, depth), operand(op.value, keys, t.pick(32, 45)),
               mask});
    expect_crossed_and_close(t);
  }
}

// Neither the sizes of queries against those of keys, nor what a mask hides in their midst, may cost precision.
TEST(Attention, CrossedProductsOfUnlikeSizes) {
  constexpr Index kQueries = 256, kKeys = 130, kDepth = 32, kHidden = 100;
  TestGraph t(1);
  const TensorId key = t.input(f32, {1, kKeys, 1, kDepth}, {}, {-1e-6, 1e-6}),
                 value = t.input(f32, {1, kKeys, 1, kDepth});
  const TensorId mask = t.input(f32, {kKeys});
  for (Index i = 0; i < kKeys; ++i) t.set(mask, i, i == kHidden ? -kInfinity : 0);
  for (const TensorId id : {key, value}) t.set(id, kHidden * kDepth, 1e20F);
  t.add(Attention{}, {t.input(f32, {1, kQueries, 1, kDepth}, {}, {-4e6, 4e6}), key, value, mask});
  expect_crossed_and_close(t);
}

TEST(Attention, ReadsNoValueThatTheMaskHidesFromAll) {
  constexpr Index kKeys = 400, kUsed = 150, kDepth = 8;
  for (const Index queries : {1, 40}) {
    TestGraph t(1);
    const TensorId mask = t.input(f32, {kKeys}), cache = t.input(f32, {1, kKeys, 1, kDepth});
    for (Index key = kUsed; key < kKeys; ++key) t.set(mask, key, -kInfinity);
    t.add(Attention{}, {t.input(f32, {1, queries, 1, kDepth}), cache, cache, mask});
    const auto run = [&] { return run_guarded(*make_cpu_backend({}), t.finished(), t.input_values, 1).outputs; };
    const std::vector<Bytes> expected = run();
    for (Index i = kUsed * kDepth; i < kKeys * kDepth; ++i) t.set(cache, i, std::numeric_limits<float>::quiet_NaN());
    EXPECT_EQ(run(), expected);
  }
}

}  // namespace
}  // namespace slipstream::testing
