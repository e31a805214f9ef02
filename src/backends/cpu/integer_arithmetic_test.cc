#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

using ops::Binary;
using ops::Compare;

TEST(IntegerArithmetic, MatchesTheReferenceUnderAnyBroadcasting) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const DType type = test.one_of({DType::i32, DType::i64});
    const Spread spread = test.one_of<Spread>({{-2, 2}, {INT32_MIN, INT32_MAX}});
    Dims a_shape, b_shape;
    for (Index rank = test.pick(0, 5); rank > 0; --rank) {
      const Index extent = rank == 1 && seed % 3 == 0 ? 37 : test.pick(1, 4);
      a_shape.push_back(test.one_of<Index>({extent, extent, 1}));
      b_shape.push_back(test.one_of<Index>({extent, extent, 1}));
    }
    const TensorId a = test.input(type, a_shape, {}, spread), b = test.input(type, b_shape, {}, spread);
    for (const auto kind : {Binary::add, Binary::sub, Binary::mul, Binary::min, Binary::max})
      test.add(Binary{kind}, {a, b});
    for (const auto kind : {Compare::equal, Compare::not_equal, Compare::less, Compare::less_equal, Compare::greater,
                            Compare::greater_equal}) {
      test.add(Compare{kind}, {a, b}, DType::boolean);
    }
    const TensorId divisor = test.input(type, b_shape, {}, test.one_of<Spread>({{1, 9}, {-3, -1}}));
    for (const auto kind : {Binary::div, Binary::floor_div, Binary::floor_mod}) test.add(Binary{kind}, {a, divisor});
    test.add(ops::Select{}, {test.input(DType::boolean, test.one_of({a_shape, b_shape})), a, b}, type);
    expect_matches_reference(test, {});
  }
}

TEST(Cast, BetweenAllCommonTypes) {
  using enum DType;
  const float odd[] = {NAN,    INFINITY, -INFINITY, 0x1p31F, -0x1p31F, 0x1p63F, -0x1p63F,
                       255.9F, 256,      -0.9F,     -1,      -128.5F,  -129,    32768};
  for (const DType from : {f32, i64, i32, i16, i8, u8, boolean}) {
    TestGraph test(1);
    const TensorId x =
        test.input(from, {40'001}, {},
                   from == f32 ? Spread{-300, 300} : (byte_size(from) >= 4 ? Spread{INT32_MIN, INT32_MAX} : Spread{}));
    if (from == f32) std::memcpy(test.input_values[x].data(), odd, sizeof odd);
    for (const DType to : {f32, i64, i32, i16, i8, u8, boolean}) test.add(ops::Cast{}, {x}, to);
    expect_matches_reference(test, {});
  }
}

}  // namespace
}  // namespace slipstream::testing
