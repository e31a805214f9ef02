// Copies, lookups and resizing.
#include <gtest/gtest.h>

#include "base/error.h"
#include "testing/case_stride.h"
#include "testing/random_movement.h"
#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

using enum DType;

TensorId any_input(TestGraph& t, const Dims& shape) {
  const DType type = t.one_of({f32, f32, i8, u8, i16, i64});
  return t.input(type, shape, t.quantization(type, 1));
}

TEST(Movement, RandomChains) {
  for (unsigned seed = 0; seed < 300 && !HasFailure(); seed += case_stride()) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const Index size = seed % 20 == 0 ? 30'000 : 600;
    TensorId x = any_input(t, random_shape(t, 5, size));
    for (Index steps = t.pick(1, 4); steps > 0; --steps) x = add_random_movement(t, x, size);
    expect_matches_reference(t, {});
  }
}

TEST(Movement, TransposesAroundTheTileSizes) {
  for (const DType type : {u8, i16, f32}) {
    TestGraph t(1);
    for (const Index rows : {2, 3, 4, 5, 7, 15, 16, 17, 70}) {
      for (const Index columns : {2, 3, 4, 5, 8, 12, 18, 19, 67}) {
        t.add(ops::Transpose{}, {t.input(type, {2, rows, columns}), t.integers({0, 2, 1})});
      }
    }
    for (const Dims& shape :
         {Dims{301, 443}, Dims{6, 30'001}, Dims{30'001, 6}, Dims{1024, 130}, Dims{130, 1024}, Dims{512, 256}}) {
      t.add(ops::Transpose{}, {t.input(type, shape), t.integers({1, 0})});
    }
    expect_matches_reference(t, {});
  }
}

TEST(Movement, PixelShufflesOfFewChannels) {
  for (const DType type : {u8, i16, f32}) {
    TestGraph t(1);
    for (const Dims& shape : {Dims{3, 17, 3, 2, 2}, Dims{40, 300, 2, 3, 3}, Dims{33, 2, 5, 2, 2}}) {
      const TensorId x = t.input(type, shape);
      t.add(ops::Transpose{}, {x, t.integers({0, 3, 1, 4, 2})});
      t.add(ops::Transpose{}, {x, t.integers({0, 1, 4, 3, 2})});
      t.add(ops::Transpose{}, {x, t.integers({1, 0, 3, 2, 4})});
    }
    expect_matches_reference(t, {});
  }
}

TEST(Movement, ContiguousPartsShareMemory) {
  TestGraph t(1);
  const TensorId x = t.add(ops::Reshape{{6, 5}}, {t.input(f32, {30})});
  const auto halves = t.add_many(ops::Split{}, {x, t.integers({0}, {})}, {{f32}, {f32}});
  const TensorId joined =
      t.add(ops::Concat{0}, {t.add(ops::Softmax{}, {halves[1]}), t.add(ops::Softmax{}, {halves[0]})});
  t.add(ops::Reshape{{2, 15}}, {joined});
  EXPECT_EQ(expect_matches_reference(t, {.absolute = 1e-6}), "softmax\nsoftmax\n");
}

TEST(Movement, ConcatRequantizes) {
  TestGraph t(1);
  const TensorId x = t.input(u8, {3, 5}, t.quantization(u8, 1)), fixed = t.constant(u8, {3, 2}, t.quantization(u8, 2));
  t.add(ops::Concat{1}, {x, fixed, t.input(u8, {3, 40}, t.quantization(u8, 3))});
  expect_matches_reference(t, {.steps = 1});
}

TEST(Movement, Blocks) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const auto block = static_cast<int32_t>(t.pick(1, 3));
    const TensorId x = any_input(t, {t.pick(1, 2), block * t.pick(1, 4), block * t.pick(1, 20), t.pick(1, 5)});
    const TensorId deep = t.add(ops::SpaceToDepth{block}, {x});
    t.add(ops::DepthToSpace{block}, {deep});
    const auto margin = static_cast<int32_t>(t.pick(0, block));
    const TensorId blocks = t.integers({block, block}),
                   margins = t.integers({margin, block - margin, block, 0}, {2, 2});
    t.add(ops::BatchToSpace{}, {t.add(ops::SpaceToBatch{}, {x, blocks, margins}), blocks, margins});
    t.add(ops::SpaceToBatch{}, {x, blocks, margins});
    t.add(ops::Bitcast{}, {t.input(i32, {5})}, u8);
    expect_matches_reference(t, {});
  }
}

TEST(Lookup, GatherAndOneHot) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const Dims shape = {t.pick(2, 3), t.pick(2, 4), t.pick(2, 5), t.one_of<Index>({1, 3, 37, 300})};
    const TensorId x = any_input(t, shape);
    const int axis = static_cast<int>(t.pick(1, 2)), batch_dims = static_cast<int>(t.pick(0, 1));
    const DType index_type = t.one_of({i32, i64});
    const TensorId indices =
        t.input(index_type, {shape[0], t.pick(1, 30)}, {}, {0, static_cast<double>(shape[axis] - 1)});
    t.add(ops::Gather{axis, batch_dims}, {x, indices});
    t.add(ops::GatherNd{}, {x, t.input(index_type, {4, t.pick(1, 3)}, {}, {0, 1})});
    t.add(ops::OneHot{axis}, {indices, t.input(f32, {}), t.input(f32, {}), t.integers({3}, {})}, f32);
    expect_matches_reference(t, {});
  }
}

TEST(Lookup, NarrowTablesAreWidenedRowByRow) {
  for (const DType type : {i4, i8, f16, i2}) {
    for (const Index length : {7, 32, 54}) {
      TestGraph t(length);
      VaryingScales varying{.scales = {}, .zero_points = {}, .block_size = length == 32 ? 16 : 0};
      varying.scales.resize(length == 32 ? 20 : 10);
      for (float& scale : varying.scales) scale = static_cast<float>(t.real(0.1, 1));
      const Quantization scales{varying.scales[0], 0, std::make_shared<const VaryingScales>(varying)};
      const Dims shape = {10, length};
      const TensorId table = t.constant(type, shape, type == f16 ? Quantization{} : scales);
      const TensorId indices = t.input(i32, {6}, {}, {0, 9});
      const TensorId wide = t.graph.add({f32, shape, {}, Constant::widening(t.graph[table].constant, shape, scales)});
      t.add(ops::Gather{}, {wide, indices});
      t.add(ops::EmbeddingLookup{}, {table, indices}, f32);
      EXPECT_EQ(expect_matches_reference(t, {}), text("gather ", type, "\ngather ", type, "\n"));
    }
  }
}

TEST(Lookup, BagsAreSummedInPlace) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const Index size = t.pick(2, 40), columns = t.one_of<Index>({2, 7, 16, 45, 300});
    const TensorId rows =
        t.add(ops::Gather{}, {t.constant(f32, {9, columns}), t.input(i32, {t.pick(2, 30), size}, {}, {0, 8})});
    const int32_t axis = seed % 5 == 0 ? 2 * static_cast<int32_t>(t.pick(0, 1)) : 1;
    t.add(ops::Reduce{t.one_of({ops::Reduce::sum, ops::Reduce::mean})}, {rows, t.integers({axis})});
    EXPECT_EQ(expect_matches_reference(t, {.absolute = 2e-5}), axis == 1 ? "gather + reduce\n" : "gather\nreduce\n");
  }
}

TEST(Lookup, BagsRejectIndicesOutOfRange) {
  for (const double index : {-2147483648.0, -1.0, 4.0, 2147483647.0}) {
    TestGraph t(1);
    const TensorId rows = t.add(ops::Gather{}, {t.constant(f32, {4, 3}), t.input(i32, {5}, {}, {index, index})});
    t.add(ops::Reduce{ops::Reduce::sum}, {rows, t.integers({0})});
    EXPECT_THROW(run_guarded(*make_cpu_backend({}), t.finished(), t.input_values, 1), Error);
  }
}

TEST(Lookup, RejectsIndicesOutOfRange) {
  for (const int32_t index : {-1, 4}) {
    TestGraph t(1);
    t.add(ops::Gather{}, {t.input(f32, {4, 3}), t.integers({0, index})});
    EXPECT_THROW(run_guarded(*make_cpu_backend({}), t.finished(), t.input_values, 1), Error);
  }
}

TEST(Resize, RandomSizes) {
  for (unsigned seed = 0; seed < 80; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const DType type = t.one_of({f32, i8, u8, i16});
    const Dims shape = {t.pick(1, 2), t.pick(1, 9), t.pick(1, 12), t.one_of<Index>({1, 2, 3, 8, 21})};
    const Index convention = t.pick(0, 2), most = seed % 16 == 0 ? 60 : 14;
    const ops::Resize op{t.one_of({ops::Resize::bilinear, ops::Resize::nearest}), convention == 1, convention == 2};
    const TensorId size = t.integers({static_cast<int32_t>(t.pick(1, most)), static_cast<int32_t>(t.pick(1, most))});
    t.add(op, {t.input(type, shape, t.quantization(type, 1)), size});
    expect_matches_reference(t, {.absolute = 1e-6, .steps = op.kind == ops::Resize::bilinear ? 1 : 0});
  }
}

// Doubling has exact weights, so even the ties must round as CpuRef's do.
TEST(Resize, TakesTheNodeAfterIt) {
  TestGraph t(1);
  const TensorId x = t.input(i8, {2, 30, 9, 21}, t.quantization(i8, 1)), size = t.integers({60, 18});
  const TensorId scores = t.add(ops::Resize{ops::Resize::bilinear, false, true}, {x, size});
  t.add(ops::ArgReduce{ops::ArgReduce::max}, {scores, t.integers({3}, {})}, i64);
  const TensorId reals = t.add(ops::Resize{ops::Resize::bilinear}, {t.input(f32, {1, 30, 9, 3}), size});
  t.add(ops::ArgReduce{ops::ArgReduce::min}, {reals, t.integers({3}, {})}, i32);
  const TensorId large = t.add(ops::Resize{ops::Resize::nearest}, {x, size});
  t.add(ops::Pad{ops::Pad::reflect}, {large, kNoTensor, t.integers({0, 0, 3, 1, 2, 4, 0, 0}, {4, 2})});
  EXPECT_EQ(expect_matches_reference(t, {}),
            "resize_bilinear + arg_reduce\nresize_bilinear + arg_reduce\nresize_nearest + mirror_pad\n");
}

// Scores whose classes mostly lie far apart, so that few can win, but sometimes tie or are one step from it.
TensorId scores_with_few_contenders(TestGraph& t, DType type, const Dims& shape) {
  const TensorId noise = t.input(f32, shape, {}, {-1.5, 1.5});
  // A rounded mixture of both signs may break a tie either way. Floats are not rounded.
  const Spread spread = type == f32 ? Spread{-12, 12} : t.one_of<Spread>({{2, 26}, {-26, -2}});
  const TensorId levels = t.constant(f32, {shape[1], 1, shape[3]}, {}, spread);
  const TensorId steps = t.add(ops::Convert{}, {t.add(ops::Binary{ops::Binary::add}, {noise, levels})}, i8, {1, 0});
  return type == i8 ? steps : t.add(ops::Convert{}, {steps}, f32);
}

// Enlarging by a power of two has exact weights.
TEST(Resize, LeavesOutOnlyClassesThatCannotWin) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const Dims shape = {t.pick(1, 2), t.pick(1, 6), t.pick(1, 9), seed % 20 == 0 ? 300 : t.pick(1, 21)};
    const auto times = t.one_of({4, 8, 32});
    const TensorId size = t.integers({times * static_cast<int32_t>(shape[1]), 4 * static_cast<int32_t>(shape[2])});
    const TensorId scores = t.add(ops::Resize{ops::Resize::bilinear, false, seed % 2 == 0},
                                  {scores_with_few_contenders(t, t.one_of({f32, i8}), shape), size});
    t.add(ops::ArgReduce{t.one_of({ops::ArgReduce::min, ops::ArgReduce::max})}, {scores, t.integers({3}, {})},
          t.one_of({i32, i64}));
    EXPECT_NE(expect_matches_reference(t, {}).find("resize_bilinear + arg_reduce"), std::string::npos);
  }
}

TEST(Resize, PicksAmongScoresThatAreNotFinite) {
  for (const float odd : {INFINITY, -INFINITY, NAN}) {
    TestGraph t(1);
    const TensorId x = t.input(f32, {1, 4, 8, 5});
    for (const Index position : {0, 43, 87, 88, 159}) t.set(x, position, odd);
    const TensorId scores = t.add(ops::Resize{ops::Resize::bilinear, false, true}, {x, t.integers({32, 16})});
    t.add(ops::ArgReduce{ops::ArgReduce::max}, {scores, t.integers({3}, {})}, i32);
    EXPECT_EQ(expect_matches_reference(t, {}), "resize_bilinear + arg_reduce\n");
  }
}

TEST(Reverse, RowsOfAnyLength) {
  for (const DType type : {f32, DType::i8}) {
    TestGraph t(1);
    for (const Index length : {3, 8, 21, 32, 77, 150})
      t.add(ops::Reverse{}, {t.input(type, {5, length}), t.integers({1})});
    expect_matches_reference(t, {});
  }
}

TEST(Unpool, ReversesPooling) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const ops::Spatial size = {t.pick(1, 3), t.pick(1, 3), 1}, stride = {t.pick(1, 3), t.pick(1, 3), 1};
    const ops::Window window{
        .size = size, .stride = stride, .padding = t.one_of({ops::Padding::same, ops::Padding::valid})};
    const TensorId x = t.input(f32, {t.pick(1, 2), t.pick(3, 30), t.pick(3, 12), t.pick(1, 20)});
    const auto pooled = t.add_many(ops::MaxPoolWithArgmax{window}, {x}, {{f32}, {f32}});
    t.add(ops::MaxUnpool{{.size = size, .stride = size}}, pooled);
    expect_matches_reference(t, {});
  }
}

TEST(Unpool, RejectsPositionsOutsideTheWindow) {
  TestGraph t(1);
  t.add(ops::MaxUnpool{{.size = {2, 2, 1}, .stride = {2, 2, 1}}},
        {t.input(f32, {1, 2, 2, 3}), t.input(f32, {1, 2, 2, 3}, {}, {4, 5})});
  EXPECT_THROW(run_guarded(*make_cpu_backend({}), t.finished(), t.input_values, 1), Error);
}

}  // namespace
}  // namespace slipstream::testing
