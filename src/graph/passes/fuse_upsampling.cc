#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

// If the tensor repeats each of some lines of five axes along this one, the tensor that has them once.
TensorId before_repeating(const Rewriter& graph, TensorId id, int axis) {
  const Node* tile = graph.made_only_for_reader_by<ops::Tile>(id);
  Dims once = graph.shape(id);
  if (tile == nullptr || once.size() != 5 || !graph.same_encoding(tile->inputs[0], id)) return kNoTensor;
  once[axis] = 1;
  return graph.shape(tile->inputs[0]) == once ? graph.before_reshapes(tile->inputs[0]) : kNoTensor;
}

bool fuse_tiles(Rewriter& graph, const Node& node) {
  if (!node.is<ops::Tile>()) return false;
  const TensorId output = node.outputs[0];
  const DType type = graph[output].type;
  const Dims wide = graph.shape(output);  // [images, lines, pixels, repeats, channels]
  if (wide.size() != 5 || elements(wide) == 0 || (type != DType::f32 && type != DType::i8 && type != DType::u8))
    return false;
  if (graph.shape(node.inputs[0]) != Dims{wide[0], wide[1], wide[2], 1, wide[4]} ||
      !graph.same_encoding(node.inputs[0], output))
    return false;
  const TensorId lines = graph.before_reshapes(node.inputs[0]), small = before_repeating(graph, lines, 2);
  if (small == kNoTensor) return false;
  const Dims tall = graph.shape(lines);  // [images, lines, repeats, pixels, channels]
  if (tall[0] != wide[0] || tall[3] != wide[2] || tall[4] != wide[4]) return false;
  const TensorId image = graph.reshape(small, {tall[0], tall[1], tall[3], tall[4]});
  // The centres of pixels lie far from the places where rounding would pick another one.
  const ops::Resize resize{.kind = ops::Resize::nearest, .half_pixel_centers = true};
  graph.replace(output, graph.emit(resize, {image}, output, {wide[0], wide[1], wide[2] * wide[3], wide[4]}));
  return true;
}

}  // namespace

void fuse_upsampling(Graph& graph) { rewrite_if_any<ops::Tile>(graph, fuse_tiles); }

}  // namespace slipstream::passes
