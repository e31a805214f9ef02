#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/half.h"
#include "testing/case_stride.h"
#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

using ops::Binary;
using ops::Unary;

struct Accuracy {
  Unary::Kind kind;
  Spread range;
  Tolerance tolerance;
};

// The errors that kernels/simd/math.h states.
constexpr Accuracy kAccuracies[] = {
    {Unary::exp, {-86, 88}, {0, 3e-7}},
    {Unary::log, {0, 3}, {0, 4e-7}},
    {Unary::log, {0, 1e30}, {0, 4e-7}},
    {Unary::logistic, {-4, 90}, {0, 5e-7}},
    {Unary::logistic, {-80, -4}, {0, 5e-6}},
    {Unary::tanh, {-12, 12}, {0, 1e-6}},
    {Unary::tanh, {-0.01, 0.01}, {0, 1e-6}},
    {Unary::tanh, {12, 1000}, {}},
    {Unary::elu, {-20, 2}, {0, 1e-6}},
    {Unary::gelu, {-7, 7}, {7 * 4e-7, 0}},
    {Unary::gelu_tanh, {-7, 7}, {1e-7, 1e-6}},
    {Unary::hard_swish, {-5, 5}, {6e-7, 0}},
    {Unary::sqrt, {0, 100}, {}},
    {Unary::rsqrt, {0, 100}, {0, 2e-7}},
    {Unary::floor, {-9, 9}, {}},
    {Unary::ceil, {-9, 9}, {}},
    {Unary::round, {-9, 9}, {}},
    {Unary::sin, {-99, 99}, {1e-7, 0}},
    {Unary::cos, {-99, 99}, {1e-7, 0}},
    {Unary::sin, {-9000, 9000}, {1e-7, 0}},
    {Unary::cos, {-9000, 9000}, {1e-7, 0}},
    {Unary::sin, {-1e-3, 1e-3}, {0, 1e-7}},
    {Unary::sign, {-1, 1}, {}},
    {Unary::abs, {-1, 1}, {}},
    {Unary::neg, {-1, 1}, {}},
    {Unary::square, {-9, 9}, {}},
    {Unary::leaky_relu, {-1, 1}, {}},
};

TEST(Elementwise, FunctionsAreAsAccurateAsStated) {
  for (const auto& [kind, range, tolerance] : kAccuracies) {
    SCOPED_TRACE(kind);
    TestGraph test(1);
    test.add(Unary{kind, 0.25F}, {test.input(DType::f32, {20'003}, {}, range)});
    expect_matches_reference(test, tolerance);
  }
}

TEST(Elementwise, SpecialValuesPassThrough) {
  const float values[] = {NAN, INFINITY, -INFINITY, 0, -1e30F, 1e30F, -1, 100, -200};
  for (const Unary::Kind kind :
       {Unary::exp, Unary::log, Unary::logistic, Unary::tanh, Unary::elu, Unary::gelu, Unary::gelu_tanh, Unary::sqrt,
        Unary::rsqrt, Unary::floor, Unary::hard_swish, Unary::sin, Unary::cos}) {
    SCOPED_TRACE(kind);
    TestGraph test(1);
    const TensorId x = test.input(DType::f32, {std::ssize(values)});
    std::memcpy(test.input_values[x].data(), values, sizeof values);
    test.add(Unary{kind}, {x});
    test.add(Binary{Binary::mul}, {x, test.add(Unary{Unary::logistic}, {x})});
    expect_matches_reference(test, {1e-30, 2e-6});
  }
}

TEST(Elementwise, FunctionsOfTwoAreAsAccurateAsStated) {
  const auto check = [](Binary::Kind kind, Spread first, Spread second, Tolerance tolerance) {
    SCOPED_TRACE(kind);
    TestGraph test(1);
    test.add(Binary{kind}, {test.input(DType::f32, {20'003}, {}, first), test.input(DType::f32, {20'003}, {}, second)});
    expect_matches_reference(test, tolerance);
  };
  check(Binary::atan2, {-9, 9}, {-9, 9}, {0, 3e-7});
  check(Binary::atan2, {-1e-3, 1e-3}, {-9, 9}, {0, 3e-7});
  check(Binary::pow, {0, 3}, {-8, 8}, {0, 0x1p-23});
  check(Binary::pow, {0.9, 1.1}, {-500, 500}, {0, 0x1p-23});
  check(Binary::pow, {0, 1e30}, {-1, 2}, {0, 0x1p-23});
  for (const Binary::Kind kind : {Binary::floor_div, Binary::floor_mod}) {
    check(kind, {-100, 100}, {-3, 3}, {});
    check(kind, {-1e9, 1e9}, {-3, 3}, {});
  }
}

// Among them are whole powers, and quotients that are whole or just short of it.
TEST(Elementwise, FunctionsOfTwoGetSpecialValuesRight) {
  const float values[] = {NAN, INFINITY, -INFINITY, 0, -0.0F, 1, -1, 2, 3, -3, 9, 10, 0.5F, 0.1F, -1e30F, 1e30F};
  for (const Binary::Kind kind : {Binary::pow, Binary::atan2, Binary::floor_div, Binary::floor_mod}) {
    SCOPED_TRACE(kind);
    TestGraph test(1);
    const TensorId a = test.input(DType::f32, {std::ssize(values), 1}),
                   b = test.input(DType::f32, {std::ssize(values)});
    for (const TensorId id : {a, b}) std::memcpy(test.input_values[id].data(), values, sizeof values);
    test.add(Binary{kind}, {a, b});
    expect_matches_reference(test, {0, kind == Binary::atan2 ? 3e-7 : 0});
  }
}

TEST(Elementwise, FloatsRoundToTheNearestHalf) {
  TestGraph test(1);
  std::vector<float> values = {NAN, INFINITY, -1e30F, 65519.996F, 65520, -0x1p-25F, 1e-30F};
  for (uint16_t bits = 0; bits < 0x7BFF; bits += 3) {
    const float tie = (to_float(Half{bits}) + to_float(Half{static_cast<uint16_t>(bits + 1)})) / 2;
    values.insert(values.end(), {to_float(Half{bits}), -tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 1e9F)});
  }
  const TensorId x = test.input(DType::f32, {std::ssize(values)});
  std::memcpy(test.input_values[x].data(), values.data(), 4 * values.size());
  test.add(ops::Cast{}, {x}, DType::f16);
  EXPECT_EQ(expect_matches_reference(test, {}), "cast\n");
}

TEST(Elementwise, HalvesAreRoundedInsideAGroup) {
  for (const Index columns : {1, 7, 16, 700}) {
    TestGraph test(1);
    const auto halves = [&](const Dims& shape) { return test.input(DType::f16, shape, {}, {-200, 200}); };
    const TensorId product = test.add(Binary{Binary::mul}, {halves({9, columns}), halves({columns})});
    const TensorId sum = test.add(Binary{Binary::add, {-30'000, 30'000}}, {product, halves({9, 1})});
    test.add(Binary{Binary::sub}, {sum, product});  // What is left of the second operand shows each rounding.
    EXPECT_EQ(expect_matches_reference(test, {}), "elementwise\n");
  }
}

TEST(Elementwise, MasksOfHalvesAndComparisonsOfShorts) {
  TestGraph test(1);
  const Quantization scale = test.quantization(DType::i16, 1);
  const auto shorts = [&] { return test.input(DType::i16, {5, 99}, scale, {32'760, 32'767}); };
  const TensorId mask = test.add(ops::Compare{ops::Compare::less}, {shorts(), shorts()}, DType::boolean);
  const TensorId counts = test.add(ops::Cast{}, {test.input(DType::i32, {5, 99}, {}, {-70'000, 70'000})}, DType::f16);
  test.add(ops::Select{}, {mask, counts, test.add(ops::Cast{}, {mask}, DType::f16)}, DType::f16);
  EXPECT_EQ(expect_matches_reference(test, {}), "elementwise\n");
}

// 37 steps of one are 29 of the other, but for the rounding of the scales.
TEST(Elementwise, ComparesQuantizedNumbersAsTheFloatsThatTheyStandFor) {
  TestGraph test(1);
  const TensorId a = test.input(DType::i8, {400, 1}, {1.8125F / 255, 0}, {30, 40});
  const TensorId b = test.input(DType::i8, {400}, {2.3125F / 255, 0}, {25, 35});
  for (const auto kind : {ops::Compare::equal, ops::Compare::less_equal, ops::Compare::less})
    test.add(ops::Compare{kind}, {a, b}, DType::boolean);
  expect_matches_reference(test, {});
}

Dims with_some_axes_of_one(TestGraph& test, Dims shape) {
  for (Index& extent : shape) extent = test.pick(0, 2) == 0 ? 1 : extent;
  while (!shape.empty() && shape[0] == 1) shape.erase(0);
  return shape;
}

TEST(Elementwise, BroadcastsEitherSideInEveryType) {
  for (unsigned seed = 0; seed < 300; seed += case_stride()) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const DType type = test.one_of({DType::f32, DType::i8, DType::u8, DType::i16});
    const Dims shape = {test.pick(1, 3), test.pick(1, 4), test.pick(1, 30), test.one_of<Index>({1, 3, 17, 64, 530})};
    const auto operand = [&] {
      return test.input(type, with_some_axes_of_one(test, shape), test.quantization(type, 1));
    };
    const Binary op{test.one_of({Binary::add, Binary::sub, Binary::mul, Binary::squared_difference, Binary::prelu})};
    test.add(op.kind <= Binary::mul && seed % 3 == 0 ? Binary{op.kind, {0, 1}} : op, {operand(), operand()}, type,
             test.quantization(type, 2));
    // A squared difference doubles one rounding and adds another, and the reference has one of its own.
    expect_matches_reference(test, {0, 4 * 0x1p-24, 1});
  }
}

TEST(Elementwise, OneValueForEachLongRowOnEitherSide) {
  for (unsigned seed = 0; seed < 56; seed += case_stride()) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const Index rows = test.pick(2, 40), columns = test.one_of<Index>({48, 64, test.pick(49, 130), 3000});
    const TensorId whole =
        test.input(DType::f32, {test.one_of<Index>({1, 2}), test.one_of({rows, rows, Index{1}}), columns});
    const TensorId values = test.input(DType::f32, {test.one_of({rows, rows, Index{1}}), 1});
    test.set(whole, test.pick(0, columns - 1), NAN);
    if (seed % 5 == 0) test.set(values, 0, NAN);
    const Binary::Kind kinds[] = {
        Binary::add, Binary::sub, Binary::mul, Binary::div, Binary::min, Binary::max, Binary::squared_difference};
    test.add(Binary{kinds[seed % 7], seed % 7 < 4 && seed % 3 == 0 ? ops::Clamp{0, 1} : ops::Clamp{}},
             seed % 2 == 0 ? std::vector{whole, values} : std::vector{values, whole});
    expect_matches_reference(test, {0, 4 * 0x1p-24});
  }
}

TEST(Elementwise, ExtremesOfBytesWithEqualOrUnequalScales) {
  for (unsigned seed = 0; seed < 80; seed += case_stride()) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const DType type = test.one_of({DType::i8, DType::u8});
    const Dims shape = {test.pick(1, 9), test.one_of<Index>({5, 32, 77, 1000})};
    const Quantization usual = test.quantization(type, 1);
    const Quantization odd = test.one_of({usual, usual, Quantization{usual.scale * 2, usual.zero_point},
                                          Quantization{usual.scale, usual.zero_point ^ 1}});
    test.add(Binary{test.one_of({Binary::min, Binary::max})},
             {test.input(type, shape, usual), test.input(type, with_some_axes_of_one(test, shape), odd)}, type, usual);
    EXPECT_EQ(expect_matches_reference(test, {}), "elementwise\n");
  }
}

TEST(Elementwise, LongConversionsEitherWay) {
  for (const DType type : {DType::i8, DType::u8, DType::i16}) {
    TestGraph test(1);
    test.add(ops::Convert{}, {test.input(type, {3, 1001}, test.quantization(type, 1))}, DType::f32);
    test.add(ops::Convert{}, {test.input(DType::f32, {3, 1001}, {}, {-300, 300})}, type, {0.25F, 0});
    EXPECT_EQ(expect_matches_reference(test, {0, 0x1p-24}), "convert\nconvert\n");
  }
}

TEST(Elementwise, CombinesBytesOfEitherSignUnderAnyBroadcasting) {
  for (unsigned seed = 0; seed < 240; seed += case_stride()) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const DType type = test.one_of({DType::i8, DType::u8});
    const Index columns = test.one_of<Index>({5, 24, 64, 100, 5000}), rows = test.pick(1, 1 + 20'000 / columns);
    const TensorId image = test.input(type, {rows, columns}, test.quantization(type, 1));
    const Dims shape = {test.one_of<Index>({1, rows}), test.one_of<Index>({1, columns})};
    const TensorId other = test.input(type, shape, test.quantization(type, 1));
    Binary op{test.one_of({Binary::add, Binary::sub, Binary::mul, Binary::squared_difference})};
    if (op.kind != Binary::squared_difference) op.activation = test.one_of<ops::Clamp>({{}, {0}, {-0.5F, 0.25F}});
    // The narrower range saturates.
    test.add(op, seed % 2 == 0 ? std::vector{image, other} : std::vector{other, image}, type,
             test.quantization(type, test.one_of({2.0, 0.5})));
    expect_matches_reference(test, {.steps = 1});
  }
}

TEST(Elementwise, PassesBytesThroughSeveralCombinations) {
  for (unsigned seed = 0; seed < 240; seed += case_stride()) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const DType type = test.one_of({DType::i8, DType::u8});
    const Index columns = test.one_of<Index>({3, 24, 64, 300, 1100}), rows = test.pick(1, 1 + 40'000 / columns);
    // With such scales nothing is rounded on the way, so that even ties must agree.
    const auto scaled = [&](float scale) { return Quantization{scale, test.quantization(type, 1).zero_point}; };
    TensorId x = test.input(type, {rows, columns}, scaled(0x1p-6F));
    for (Index stages = test.pick(2, 7); stages > 0; --stages) {
      const Dims shape = test.one_of<Dims>({{columns}, {columns}, {rows, columns}, {rows, 1}, {rows, 1}, {1}});
      const TensorId other = test.input(type, shape, scaled(0x1p-7F));
      Binary op{
          test.one_of({Binary::add, Binary::sub, Binary::mul, Binary::mul, Binary::squared_difference, Binary::prelu})};
      if (op.kind <= Binary::mul) op.activation = test.one_of<ops::Clamp>({{}, {}, {0}, {-0.5F, 0.25F}});
      x = test.add(op, test.pick(0, 1) == 0 ? std::vector{x, other} : std::vector{other, x}, type,
                   scaled(test.one_of({0x1p-6F, 0x1p-4F})));
    }
    EXPECT_EQ(expect_matches_reference(test, {}), "elementwise\n");
  }
}

TEST(Elementwise, TiesFallAlikeWhateverIsFused) {
  for (unsigned seed = 0; seed < 120; seed += case_stride()) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    // Small whole ratios of scales make many ties, which the scales' own rounding errors then decide.
    const auto scaled = [&] {
      return Quantization{static_cast<float>(test.pick(2, 10)) / 510, static_cast<int32_t>(test.pick(-9, 9))};
    };
    TensorId x = test.input(DType::i8, {40, 50}, scaled());
    std::vector<TensorId> results;
    for (Index nodes = test.pick(2, 3); nodes > 0; --nodes) {
      const TensorId other = test.input(DType::i8, test.one_of<Dims>({{50}, {40, 50}, {40, 1}}), scaled());
      const Binary op{test.one_of({Binary::add, Binary::sub, Binary::mul, Binary::squared_difference, Binary::prelu})};
      results.push_back(x = test.add(op, {x, other}, DType::i8, scaled()));
    }
    if (seed % 2 == 0) results.push_back(test.add(Unary{Unary::hard_swish}, {x}));
    const auto last_result = [&](std::vector<TensorId> outputs, size_t steps) {
      Graph graph = test.finished();
      graph.outputs = std::move(outputs);
      const auto run = run_guarded(*make_cpu_backend({}), graph, test.input_values, 1);
      EXPECT_EQ(run.kernels.size(), steps);
      return run.outputs.back();
    };
    EXPECT_EQ(last_result({results.back()}, 1), last_result(results, results.size()));
  }
}

TEST(Elementwise, ACostlyFunctionOfManyBytesGetsATable) {
  for (const Index rows : {3, 300}) {
    TestGraph test(5);
    const auto bytes = [&](const Dims& shape) { return test.input(DType::i8, shape, {0x1p-5F, 3}); };
    const TensorId sum = test.add(Binary{Binary::add}, {bytes({rows, 24}), bytes({24})});
    const TensorId gate = test.add(Unary{Unary::logistic}, {sum}, DType::i8, {0x1p-8F, -128});
    test.add(Binary{Binary::sub}, {test.add(Binary{Binary::mul}, {sum, gate}), bytes({rows, 24})});
    EXPECT_EQ(expect_matches_reference(test, {}), rows == 3 ? "elementwise\n" : "elementwise\ntable\nelementwise\n");
  }
}

TEST(Elementwise, AGroupIsOneStep) {
  TestGraph test(1);
  const Dims shape = {3, 50, 37};
  const TensorId a = test.input(DType::f32, shape), b = test.input(DType::f32, shape),
                 row = test.input(DType::f32, {50, 1});
  const TensorId gated =
      test.add(Binary{Binary::mul}, {test.add(Unary{Unary::logistic}, {a}), test.add(Unary{Unary::tanh}, {b})});
  const TensorId shifted = test.add(Binary{Binary::sub}, {gated, row});
  const TensorId larger = test.add(ops::Compare{ops::Compare::greater}, {a, b}, DType::boolean);
  test.add(ops::Select{}, {larger, test.add(Binary{Binary::max}, {shifted, gated}), shifted}, DType::f32);
  EXPECT_EQ(expect_matches_reference(test, {2e-6}), "elementwise\n");
}

TEST(Elementwise, MishAndWhatOnlyResemblesIt) {
  for (const float added : {1.0F, 2.0F}) {
    for (const bool shares : {false, true}) {
      TestGraph test(1);
      const TensorId x = test.input(DType::f32, {5001}, {}, {-30, 30}), grown = test.add(Unary{Unary::exp}, {x});
      const TensorId sum = test.add(Binary{Binary::add}, {test.graph.add_constant(DType::f32, {}, &added), grown});
      const TensorId soft = test.add(Unary{Unary::log}, {sum});
      const TensorId y = test.add(Binary{Binary::mul}, {test.add(Unary{Unary::tanh}, {soft}), x});
      if (shares) test.add(Binary{Binary::add}, {y, soft});
      // The reference rounds 1 + e^x, and x multiplies that error.
      EXPECT_EQ(expect_matches_reference(test, {17 * 0x1p-24, 1e-6}), "elementwise\n");
    }
  }
}

TEST(Elementwise, ComparesAndSelectsBytesAndRows) {
  for (const DType type : {DType::f32, DType::i8, DType::u8}) {
    TestGraph test(4);
    const Quantization shared = test.quantization(type, 1);
    const TensorId a = test.input(type, {7, 3, 19}, shared), b = test.input(type, {7, 3, 19}, shared);
    const TensorId limit = test.input(type, {19}, test.quantization(type, 0.7));
    test.add(ops::Select{}, {test.add(ops::Compare{ops::Compare::less_equal}, {a, limit}, DType::boolean), a, b}, type,
             shared);
    const TensorId rows = test.add(ops::Compare{ops::Compare::greater},
                                   {test.input(type, {7}, shared), test.input(type, {7}, shared)}, DType::boolean);
    test.add(ops::Select{true}, {rows, a, b}, type, shared);
    EXPECT_EQ(expect_matches_reference(test, {}), "elementwise\nelementwise\nelementwise\n");
  }
}

TEST(Elementwise, BytesToBytesIsATable) {
  for (const DType type : {DType::i8, DType::u8}) {
    TestGraph test(2);
    const TensorId x = test.input(type, {5, 1001}, test.quantization(type, 5));
    const TensorId shifted = test.add(Binary{Binary::add}, {x, test.constant(type, {}, test.quantization(type, 1))});
    test.add(Unary{Unary::tanh}, {shifted}, type, test.quantization(type, 1));
    EXPECT_EQ(expect_matches_reference(test, {.steps = 1}), "table\n");
  }
}

TEST(Elementwise, Converts) {
  for (const DType from : {DType::f32, DType::i8, DType::u8, DType::i16}) {
    for (const DType to : {DType::f32, DType::i8, DType::u8, DType::i16}) {
      TestGraph test(3);
      const TensorId x = test.input(from, {7, 99}, test.quantization(from, 1));
      test.add(ops::Convert{}, {x}, to, test.quantization(to, 0.8));
      test.add(ops::Cast{}, {x}, DType::f32);
      expect_matches_reference(test, {0, 1e-7, 1});
    }
  }
}

TEST(Elementwise, ReadsSlicesInPlace) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const int32_t width = test.one_of({1, 3, 40, 600}), rows = test.one_of({2, 31});
    const TensorId x = test.input(DType::f32, {2, 2 * Index{rows}, 2 * Index{width} + 1});
    const auto half = [&](int32_t first) {
      const int32_t step = test.one_of({1, 2, -2}), top = step < 0 ? 2 * rows - 1 : 0;
      const int32_t bottom = step < 0 ? 0 : step * rows;
      return test.add(ops::StridedSlice{}, {x, test.integers({0, top, first}),
                                            test.integers({2, bottom, first + width}), test.integers({1, step, 1})});
    };
    TensorId gate = half(width + 1);
    if (seed % 2 == 0) gate = test.add(Unary{Unary::tanh}, {gate});
    test.add(Binary{Binary::mul}, {half(0), gate});
    const std::string kernels = expect_matches_reference(test, {.absolute = 1e-6});
    EXPECT_EQ(kernels.find("slice") == std::string::npos, width > 1) << kernels;
  }
}

}  // namespace
}  // namespace slipstream::testing
