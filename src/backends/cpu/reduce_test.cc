// Reductions, softmax and normalisation.
#include <gtest/gtest.h>

#include <limits>

#include "testing/random_movement.h"
#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

using enum DType;
using ops::Reduce;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

TEST(Reduce, AnyAxes) {
  for (unsigned seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const Dims shape = random_shape(t, 5, seed % 10 == 0 ? 40'000 : 1000);
    std::vector<int32_t> axes;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (t.pick(0, 1) == 0) axes.push_back(axis);
    }
    const DType type = t.one_of({f32, f32, i8, u8, i16, i32, i64, boolean});
    Reduce op{t.one_of({Reduce::sum, Reduce::mean, Reduce::mean, Reduce::min, Reduce::max}), t.pick(0, 1) == 0};
    if (type == boolean) op.kind = t.one_of({Reduce::any, Reduce::all});
    const TensorId x = t.input(type, shape, t.quantization(type, 1), type == f32 ? Spread{0, 1} : Spread{});
    const bool adds = op.kind == Reduce::sum || op.kind == Reduce::mean;
    t.add(op, {x, t.integers(axes)}, type,
          adds ? t.quantization(type, op.kind == Reduce::sum ? 20 : 1) : t.graph[x].quantization);
    if (type == f32)
      t.add(Reduce{Reduce::product}, {t.input(f32, {3, 4, 9}), t.integers({static_cast<int32_t>(seed % 3)})});
    expect_matches_reference(t, {.relative = 2e-6, .steps = adds ? 1 : 0});
  }
}

TEST(Reduce, LongAxesAreSharedBetweenThreads) {
  TestGraph t(1);
  t.add(Reduce{Reduce::mean}, {t.input(f32, {50'001, 3}, {}, {0, 1}), t.integers({0})});
  t.add(Reduce{Reduce::min}, {t.input(f32, {140'003}), t.integers({0})});
  expect_matches_reference(t, {.relative = 1e-6});
}

TEST(Reduce, ExtremeBytesDoNotOverflowShorts) {
  for (const auto& [type, spread] : {std::pair{u8, Spread{254, 255}}, std::pair{i8, Spread{-128, -127}}}) {
    TestGraph t(1);
    const TensorId x = t.input(type, {300, 4000}, {1, 0}, spread);
    for (const int32_t axis : {0, 1}) {
      for (const auto kind : {Reduce::mean, Reduce::min, Reduce::max})
        t.add(Reduce{kind}, {x, t.integers({axis})}, type, {1, 0});
    }
    expect_matches_reference(t, {.steps = 1});
  }
}

// With a scale of 1, every result is exact.
TEST(Reduce, ShapesAroundTheVectorsAndBands) {
  for (const DType type : {f32, i8, u8, i16}) {
    for (const Index rows : {2, 3, 17, 49, 131}) {
      TestGraph t(rows);
      const Quantization unit = type == f32 ? Quantization{} : Quantization{1, 0};
      const Spread small = type == u8 ? Spread{0, 1.6} : Spread{-3, 3};
      for (const Index columns : {2, 3, 8, 16, 17, 24, 40, 64, 91, 128, 200}) {
        const TensorId x = t.input(type, {rows, columns}, unit), few = t.input(type, {rows, columns}, unit, small);
        for (const int32_t axis : {0, 1}) {
          for (const auto kind : {Reduce::min, Reduce::max}) t.add(Reduce{kind}, {x, t.integers({axis})}, type, unit);
          if (type != f32) t.add(Reduce{Reduce::sum}, {few, t.integers({axis})}, type, unit);
        }
      }
      expect_matches_reference(t, {});
    }
  }
}

TEST(Reduce, GroupsOfFewChannels) {
  for (const DType type : {f32, i8}) {
    TestGraph t(2);
    const TensorId x = t.input(type, {2, 9, 11, 6, 5}, t.quantization(type, 1));
    const TensorId mean = t.add(Reduce{Reduce::mean, true}, {x, t.integers({1, 2, 4})}, type, t.quantization(type, 1));
    t.add(ops::Binary{ops::Binary::sub}, {x, mean}, type, t.quantization(type, 2));
    EXPECT_EQ(expect_matches_reference(t, {.absolute = 1e-6, .steps = 1}), "reduce\nbroadcast\nelementwise\n");
  }
}

TEST(Reduce, NanAndNoValues) {
  TestGraph t(1);
  const TensorId x = t.input(f32, {5, 37});
  t.set(x, 36, kNan);
  t.set(x, 74, kNan);
  for (const auto kind : {Reduce::min, Reduce::max, Reduce::mean}) {
    for (const int32_t axis : {0, 1}) t.add(Reduce{kind}, {x, t.integers({axis})});
    t.add(Reduce{kind}, {t.input(f32, {2, 0}), t.integers({1})});
  }
  for (const int32_t axis : {0, 1}) t.add(ops::ArgReduce{ops::ArgReduce::max}, {x, t.integers({axis}, {})}, i32);
  expect_matches_reference(t, {.absolute = 1e-6});
}

TEST(Reduce, QuantizedVarianceIsOnePass) {
  for (const Index channels : {3, 8, 32, 70}) {
    TestGraph t(channels);
    const DType type = channels == 8 ? u8 : i8;
    const TensorId x = t.add(ops::Convert{}, {t.input(type, {1, 23, 19, channels}, t.quantization(type, 1))}, f32);
    const TensorId squares =
        t.add(ops::Binary{ops::Binary::squared_difference}, {x, t.input(f32, {1, 1, 1, channels})});
    const TensorId rounded = t.add(ops::Convert{}, {squares}, type, t.quantization(type, 2));
    t.add(Reduce{Reduce::mean, true}, {rounded, t.integers({1, 2})}, type, t.quantization(type, 1));
    EXPECT_EQ(expect_matches_reference(t, {.steps = 1}), "reduce squared deviations\n");
  }
}

TEST(Reduce, AVarianceStoresNoSquares) {
  using ops::Binary;
  for (unsigned seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const Dims shape = random_shape(t, static_cast<int>(t.pick(2, 5)), seed % 6 == 0 ? 60'000 : 2000);
    std::vector<int32_t> axes;
    Dims kept = shape;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const bool is_reduced = t.pick(0, 1) == 0 || (axes.empty() && axis == shape.size() - 1);
      if (is_reduced) axes.push_back(axis);
      if (is_reduced || t.pick(0, 4) == 0) kept[axis] = 1;
    }
    TensorId x = t.input(f32, shape);
    const Index form = seed % 4;
    if (form != 0) {
      const TensorId centres = t.input(f32, kept);
      const Binary difference{form == 1 ? Binary::squared_difference : Binary::sub};
      x = t.add(difference, t.pick(0, 1) == 0 ? std::vector{x, centres} : std::vector{centres, x});
    }
    if (form != 1) x = form == 2 ? t.add(Binary{Binary::mul}, {x, x}) : t.add(ops::Unary{ops::Unary::square}, {x});
    t.add(Reduce{t.one_of({Reduce::mean, Reduce::sum}), true}, {x, t.integers(axes)});
    const std::string kernels = expect_matches_reference(t, {.absolute = 1e-7, .relative = 2e-6});
    if (elements(shape) > t.graph.output(t.graph.nodes.back()).count()) {
      EXPECT_TRUE(kernels.ends_with("reduce squared deviations\n")) << kernels;
    }
  }
}

TEST(Reduce, AVarianceReadsPastAReshape) {
  const auto kernels_for = [](const Dims& reshaped) {
    TestGraph t(1);
    TensorId x = t.add(ops::Binary{ops::Binary::sub}, {t.input(f32, {6, 10, 20}), t.input(f32, {6, 1, 1})});
    x = t.add(ops::Reshape{reshaped}, {t.add(ops::Unary{ops::Unary::square}, {x})});
    t.add(Reduce{Reduce::sum}, {x, t.integers({1})});
    return expect_matches_reference(t, {.relative = 2e-6});
  };
  EXPECT_EQ(kernels_for({6, 200}), "reduce squared deviations\n");
  EXPECT_TRUE(kernels_for({4, 300}).starts_with("elementwise\n"));
  EXPECT_TRUE(kernels_for({6, 25, 8}).starts_with("elementwise\n"));
}

TEST(Reduce, CentresThatVaryAlongTheSumAreSubtractedFirst) {
  TestGraph t(1);
  const TensorId x = t.input(f32, {9, 200});
  const TensorId deviations = t.add(ops::Binary{ops::Binary::sub}, {x, t.input(f32, {200})});
  t.add(Reduce{Reduce::sum}, {t.add(ops::Unary{ops::Unary::square}, {deviations}), t.integers({1})});
  EXPECT_EQ(expect_matches_reference(t, {.relative = 2e-6}), "elementwise\nreduce squared deviations\n");
}

TEST(ArgReduce, FindsTheFirstExtreme) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const Dims shape = random_shape(t, 3, seed % 20 == 0 ? 50'000 : 1000);
    const DType type = t.one_of({f32, i8, u8, i16, i32});
    const TensorId axis = t.integers({static_cast<int32_t>(t.pick(0, shape.size() - 1))}, {});
    t.add(ops::ArgReduce{t.one_of({ops::ArgReduce::min, ops::ArgReduce::max})}, {t.input(type, shape), axis},
          t.one_of({i32, i64}));
    expect_matches_reference(t, {});
  }
}

TEST(Rows, SoftmaxAndNorms) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const Dims shape = {t.pick(1, 40), t.one_of<Index>({1, 2, 7, 16, 45, 130, 1001})};
    const DType type = t.one_of({f32, f32, i8, u8, i16});
    const TensorId x = t.input(type, shape, t.quantization(type, 8), type == f32 ? Spread{-10, 20} : Spread{});
    t.add(ops::Softmax{static_cast<float>(t.real(0.2, 2))}, {x}, type, t.quantization(type, 1));
    t.add(ops::Softmax{.log = true}, {x}, type, t.quantization(type, 16));
    t.add(ops::Normalize{ops::Normalize::l2, 1e-6F}, {x, kNoTensor, kNoTensor}, type, t.quantization(type, 1));
    if (type == f32) {
      const auto vector = [&] { return t.pick(0, 1) == 0 ? kNoTensor : t.constant(f32, {shape[1]}); };
      t.add(ops::Normalize{t.one_of({ops::Normalize::layer, ops::Normalize::rms}), 0.1F}, {x, vector(), vector()});
    }
    expect_matches_reference(t, {.absolute = 3e-6, .relative = 3e-6, .steps = 1});
  }
}

TEST(Rows, SoftmaxOfManyShortRows) {
  for (const DType type : {f32, i8}) {
    TestGraph t(1);
    for (Index columns = 1; columns <= 17; ++columns) {
      const Dims shape = {t.one_of<Index>({129, 300, 4099}), columns};
      const TensorId x = t.input(type, shape, t.quantization(type, 8), type == f32 ? Spread{-10, 20} : Spread{});
      if (type == f32) t.set(x, 5 * columns, kNan);
      t.add(ops::Softmax{0.7F}, {x}, type, t.quantization(type, 1));
      t.add(ops::Softmax{.log = true}, {x}, type, t.quantization(type, 16));
    }
    expect_matches_reference(t, {.absolute = 3e-6, .relative = 3e-6, .steps = 1});
  }
}

TEST(Rows, SoftmaxOfBytesHoldsAtBothEndsOfAWideRange) {
  for (const DType type : {i8, u8}) {
    for (const float span : {1.0F, 139.0F, 141.0F, 500.0F}) {
      TestGraph t(1);
      const int lowest = type == i8 ? -128 : 0;
      for (const double first : {lowest, lowest + 250}) {
        for (const Index columns : {3, 21, 9000}) {
          t.add(ops::Softmax{}, {t.input(type, {19, columns}, {span / 255, 3}, {first, first + 5})}, type,
                {0x1p-8F, lowest});
        }
      }
      expect_matches_reference(t, {.steps = 1});
    }
  }
}

TEST(Rows, SoftmaxOfBytesFindsEachRowsGreatest) {
  for (const DType type : {i8, u8}) {
    for (const float span : {30.0F, 139.0F, 141.0F, 900.0F, 1e30F}) {
      TestGraph t(1);
      const int lowest = type == i8 ? -128 : 0;
      for (const Index columns : {41, 48, 63, 64, 65, 81, 130, 300}) {
        const auto top = static_cast<double>(lowest + t.pick(100, 255));
        t.add(ops::Softmax{}, {t.input(type, {37, columns}, {span / 255, 3}, {top - 100, top})}, type,
              {0x1p-8F, lowest});
      }
      expect_matches_reference(t, {.steps = 1});
    }
  }
}

TEST(Rows, LocalResponse) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const TensorId x = t.input(f32, {1, 2, t.pick(1, 9), t.one_of<Index>({1, 7, 64, 250, 256, 260, 600})}, {}, {-3, 3});
    t.add(ops::LocalResponseNorm{t.one_of({0, 2, 5, 17, 64}), t.one_of({1.0F, 0.1F}), 0.3F, t.one_of({0.5F, 0.75F})},
          {x});
    EXPECT_EQ(expect_matches_reference(t, {.relative = 3e-6}), "local response\n");
  }
}

TEST(CumulativeSum, AnyAxisAndDirection) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const Dims shape = random_shape(t, 4, seed % 10 == 0 ? 100'000 : 1000);
    const TensorId x = t.input(f32, shape, {}, {0, 1});
    // Sums of whole numbers are exact.
    t.add(ops::CumulativeSum{t.pick(0, 1) == 0, t.pick(0, 1) == 0},
          {t.add(ops::Unary{ops::Unary::round}, {x}),
           t.integers({static_cast<int32_t>(t.pick(0, shape.size() - 1))}, {})});
    EXPECT_EQ(expect_matches_reference(t, {}), "elementwise\ncumulative sum\n");
  }
}

}  // namespace
}  // namespace slipstream::testing
