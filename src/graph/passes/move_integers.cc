#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

bool is_narrow_quantized(const Tensor& tensor) {
  const bool narrow = tensor.type == DType::i8 || tensor.type == DType::u8 || tensor.type == DType::i16;
  return narrow && tensor.quantization && !tensor.quantization.varying;
}

// Whether each result is an element of the first input, or zero.
bool only_moves(const Node& node) {
  if (const auto* resize = node.as<ops::Resize>()) return resize->kind == ops::Resize::nearest;
  if (node.is<ops::Pad>()) return !node.has_input(1);
  return node.is<ops::Reshape>() || node.is<ops::Transpose>() || node.is<ops::Slice>() || node.is<ops::Tile>() ||
         node.is<ops::Broadcast>() || node.is<ops::DepthToSpace>() || node.is<ops::SpaceToDepth>();
}

bool move_before_quantizing(Rewriter& graph, const Node& quantize) {
  if (!quantize.is<ops::Convert>()) return false;
  const TensorId output = quantize.outputs[0];
  TensorId real = quantize.inputs[0];
  if (graph[real].type != DType::f32 || !is_narrow_quantized(graph[output])) return false;

  std::vector<const Node*> moves;  // The last first.
  while (graph.has_one_reader(real) && graph.producer(real) != nullptr && only_moves(*graph.producer(real))) {
    moves.push_back(graph.producer(real));
    real = moves.back()->inputs[0];
  }
  const Node* dequantize = graph.made_by<ops::Convert>(real);
  if (dequantize == nullptr || !is_narrow_quantized(graph[dequantize->inputs[0]])) return false;

  TensorId value = dequantize->inputs[0];
  if (!graph.same_encoding(value, output)) {
    if (moves.empty()) return false;
    value = graph.emit(ops::Convert{}, {real}, output, graph.shape(real));
  }
  for (auto move = moves.rbegin(); move != moves.rend(); ++move) {
    std::vector<TensorId> inputs = (*move)->inputs;
    inputs[0] = value;
    value = graph.emit((*move)->op, std::move(inputs), output, graph.shape((*move)->outputs[0]));
  }
  graph.replace(output, value);
  return true;
}

}  // namespace

void move_integers(Graph& graph) { rewrite_if_any<ops::Convert>(graph, move_before_quantizing); }

}  // namespace slipstream::passes
