#include <gtest/gtest.h>

#include "testing/case_stride.h"
#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

TEST(MatMul, BatchesAndTransposes) {
  for (unsigned seed = 0; seed < 120; seed += case_stride()) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const DType type = test.one_of({DType::f32, DType::i8, DType::i16});
    const ops::MatMul op{test.pick(0, 1) == 1, test.pick(0, 1) == 1};
    const Index rows = test.one_of<Index>({1, 7, 100}), depth = test.pick(1, 60), columns = test.pick(1, 90);
    const Dims left = {2, test.one_of<Index>({1, 3}), op.transpose_a ? depth : rows, op.transpose_a ? rows : depth};
    const Dims right = {test.one_of<Index>({1, 3}), op.transpose_b ? columns : depth, op.transpose_b ? depth : columns};
    const Quantization scales = test.quantization(type, 1);
    const TensorId b = test.pick(0, 1) == 0 ? test.constant(type, right, scales) : test.input(type, right, scales);
    test.add(op, {test.input(type, left, test.quantization(type, 1)), b}, type, test.quantization(type, 8));
    expect_matches_reference(test, {0x1p-24 * 8 * static_cast<double>(depth), 0, type == DType::i16 ? 1 : 0});
  }
}

}  // namespace
}  // namespace slipstream::testing
