#include <bit>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

// Whether the matrix is Sylvester's times its first element. From each row whose number is a power of two, the rows
// before it come again, with the sign changed in the columns that have that bit.
bool is_hadamard(const float* matrix, Index size) {
  for (Index column = 0; column < size; ++column) {
    if (matrix[column] != matrix[0]) return false;
  }
  for (Index row = 1; row < size; ++row) {
    const auto bit = static_cast<int32_t>(std::bit_floor(static_cast<uint64_t>(row)));
    const float *values = matrix + row * size, *earlier = values - bit * size;
    int32_t differences = 0;
    for (int32_t column = 0; column < size; ++column)
      differences += values[column] != ((column & bit) != 0 ? -earlier[column] : earlier[column]) ? 1 : 0;
    if (differences > 0) return false;
  }
  return true;
}

bool fuse_rotation(Rewriter& graph, const Node& node) {
  constexpr Index kLeastSize = 16;
  const auto* op = node.as<ops::FullyConnected>();
  if (op == nullptr || op->activation != ops::Clamp{} || node.has_input(2)) return false;
  const ConstantPtr weights = graph[node.inputs[1]].constant;
  if (!weights || weights->stored().type != DType::f32) return false;
  const Dims shape = graph.shape(node.inputs[1]);
  const Index size = shape.back();
  if (size < kLeastSize || shape != Dims{size, size} || !std::has_single_bit(static_cast<uint64_t>(size)) ||
      !is_hadamard(weights->as<float>(), size)) {
    return false;
  }
  const TensorId rows = graph.reshape(node.inputs[0], graph.shape(node.outputs[0]));
  graph.emit({ops::Hadamard{size, *weights->as<float>()}, {rows}, node.outputs});
  return true;
}

}  // namespace

void fuse_hadamard(Graph& graph) { rewrite_if_any<ops::FullyConnected>(graph, fuse_rotation); }

}  // namespace slipstream::passes
