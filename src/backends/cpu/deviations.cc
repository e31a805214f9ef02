#include "backends/cpu/deviations.h"

#include "backends/cpu/format.h"

namespace slipstream::cpu {
namespace {

bool is_plain(const Node* node, ops::Binary::Kind kind) {
  const auto* binary = node != nullptr ? node->as<ops::Binary>() : nullptr;
  return binary != nullptr && binary->kind == kind && binary->activation == ops::Clamp{};
}

bool is_square(const Node* node) {
  if (is_plain(node, ops::Binary::mul)) return node->inputs[0] == node->inputs[1];
  return node != nullptr && node->is<ops::Unary>() && node->as<ops::Unary>()->kind == ops::Unary::square;
}

// After a reshape, an axis may also cross an end of the sum.
bool has_even_centres(const Dims& shape, const Dims& centres, Index extent, Index inner) {
  const Dims strides = dense_strides(shape), steps = broadcast_strides(centres, shape);
  for (int axis = 0; axis < shape.size(); ++axis) {
    const Index begin = strides[axis], end = begin * shape[axis];
    const auto straddles = [&](Index edge) { return begin < edge && edge < end; };
    if (straddles(inner) || straddles(inner * extent)) return false;
    if (shape[axis] > 1 && steps[axis] != 0 && begin >= inner && begin < inner * extent) return false;
  }
  return true;
}

}  // namespace

std::optional<Deviations> find_deviations(const Builder& builder, NodeId sum, Index extent, Index inner) {
  const Graph& graph = builder.graph;
  const Tensor& terms = graph.input(builder.node(sum));
  Deviations found{{sum}, builder.node(sum).inputs[0]};
  const auto producer = [&] {
    const NodeId id = builder.free_producer(found.x);
    return id != kNoNode ? &builder.node(id) : nullptr;
  };
  const auto step_back = [&](size_t operand) {
    found.nodes.push_back(builder.uses.producer[found.x]);
    found.x = builder.node(found.nodes.back()).inputs[operand];
  };
  const auto takes_conversion = [&] {
    const bool converts = producer() != nullptr && producer()->is<ops::Convert>();
    if (converts) step_back(0);
    return converts;
  };
  const auto takes_difference = [&](ops::Binary::Kind kind) {
    const Node* node = producer();
    if (!is_plain(node, kind)) return false;
    const Dims& shape = graph[found.x].shape;
    const size_t whole = graph.input(*node).shape == shape ? 0 : 1;
    const Tensor &x = graph.input(*node, whole), &centres = graph.input(*node, 1 - whole);
    if (x.type != DType::f32 || centres.type != DType::f32 || x.shape != shape ||
        !has_even_centres(x.shape, centres.shape, extent, inner))
      return false;
    found.centres = node->inputs[1 - whole];
    step_back(whole);
    return true;
  };

  if (terms.type == DType::f32) {
    if (producer() != nullptr && producer()->is<ops::Reshape>()) step_back(0);
    if (takes_difference(ops::Binary::squared_difference)) return found;
    if (!is_square(producer()) || graph.input(*producer()).type != DType::f32) return std::nullopt;
    step_back(0);
    takes_difference(ops::Binary::sub);
    return found;
  }
  if (!is_byte_affine(terms) || inner == 1 || !takes_conversion() ||
      !takes_difference(ops::Binary::squared_difference) || !takes_conversion() || !is_byte_affine(graph[found.x]))
    return std::nullopt;
  const kernels::Encoding from = encoding_of(graph[found.x]), to = encoding_of(terms);
  const float most = static_cast<float>(integer_range(terms.type).max - to.zero);
  found.squares = {from.scale, static_cast<float>(from.zero), 1 / to.scale, most};
  return found;
}

StridedCopy spread_centres(const Builder& builder, const Deviations& deviations, Index extent, Index inner,
                           Index copies) {
  const Tensor& x = builder.graph[deviations.x];
  const bool has_centres = deviations.centres != kNoTensor;
  const Dims shape = has_centres ? x.shape : Dims{x.count() / (extent * inner), extent, inner};
  const Dims strides = dense_strides(shape);
  const Dims steps = broadcast_strides(has_centres ? builder.graph[deviations.centres].shape : Dims{}, shape);
  std::vector<CopyAxis> axes = {{copies, 0, inner}};
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] < inner) axes.push_back({shape[axis], steps[axis], strides[axis]});
    if (strides[axis] >= inner * extent) axes.push_back({shape[axis], steps[axis], strides[axis] / extent * copies});
  }
  return {*builder.kernels.movement, std::move(axes), sizeof(float)};
}

}  // namespace slipstream::cpu
