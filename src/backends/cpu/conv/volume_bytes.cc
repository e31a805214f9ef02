#include "backends/cpu/conv/volume_bytes.h"

#include <algorithm>

#include "backends/cpu/conv/convolution.h"
#include "graph/rounding.h"

namespace slipstream::cpu {
namespace {

Index largest_centred(const Tensor& tensor) {
  const Index zero = unsigned_zero_of(tensor);
  return std::max(zero, 255 - zero);
}

}  // namespace

bool is_byte_convolution(const Graph& graph, const Node& node) {
  const Tensor& filter = graph.input(node, 1);
  return is_byte_affine(graph.input(node)) && is_byte_affine(filter) && is_byte_affine(graph.output(node)) &&
         !filter.constant && filter.shape.size() == 4 &&
         (!node.has_input(2) || (graph.input(node, 2).constant && graph.input(node, 2).type == DType::i32));
}

bool has_exact_byte_sums(const Graph& graph, const Node& node) {
  const Tensor &input = graph.input(node), &filter = graph.input(node, 1);
  const Index terms = std::min<Index>(elements(filter.shape, 1, node.is<ops::DepthwiseConv2D>() ? 3 : 4), INT32_MAX);
  return sums_fit_floats(graph, node.has_input(2) ? node.inputs[2] : kNoTensor,
                         terms * largest_centred(input) * largest_centred(filter));
}

ByteSums describe_byte_sums(const Builder& builder, const Node& node, ops::Clamp activation) {
  const Graph& graph = builder.graph;
  const Tensor &input = graph.input(node), &filter = graph.input(node, 1), &output = graph.output(node);
  const double factor = double{input.quantization.scale} * filter.quantization.scale / output.quantization.scale;
  // It must be finite, so that a sum of 0 stays 0.
  ByteSums how{.bias = {},
               .multiplier = static_cast<float>(std::min(factor, 0x1p64)),
               .bounds = bounds_of(output, activation),
               .format = format_of(output)};
  if (node.has_input(2)) {
    for (const Index value : graph.input(node, 2).constant->integers()) how.bias.push_back(static_cast<float>(value));
  }
  if (builder.rounding == Rounding::fixed_point) {
    how.rescale = builder.kernels.elementwise->kernel_for(kernels::Function::fixed_rescale);
    how.arguments = {.alpha = 1, .step = 1};
    how.arguments.multipliers[0] = multiplier_for(fixed_point_factor(input, filter, output, 0));
    how.multiplier = 1;
  }
  return how;
}

void requantize(const kernels::Table& kernels, const ByteSums& how, float* sums, Index count, std::byte* to) {
  if (how.rescale != nullptr) how.rescale(sums, sums, sums, how.arguments, count, sums);
  kernels.convert->encode(sums, how.multiplier, how.bounds, how.format.zero, true, 1, count, how.format.storage, to, 0);
}

}  // namespace slipstream::cpu
