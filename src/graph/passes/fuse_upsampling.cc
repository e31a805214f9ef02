#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

// Whether it is a Tile of five axes that only spreads this one, from an extent of 1.
bool repeats_along(const Rewriter& graph, const Node& node, int axis) {
  if (!node.is<ops::Tile>() || !graph.same_encoding(node.inputs[0], node.outputs[0])) return false;
  Dims once = graph.shape(node.outputs[0]);
  if (once.size() != 5) return false;
  once[axis] = 1;
  return graph.shape(node.inputs[0]) == once;
}

bool fuse_tiles(Rewriter& graph, const Node& node) {
  if (!repeats_along(graph, node, 3)) return false;
  const TensorId output = node.outputs[0];
  const DType type = graph[output].type;
  const Dims wide = graph.shape(output);  // [images, lines, pixels, repeats, channels]
  if (elements(wide) == 0 || (type != DType::f32 && type != DType::i8 && type != DType::u8)) return false;
  const TensorId lines = graph.before_reshapes(node.inputs[0]);
  const Node* first = graph.made_only_for_reader_by<ops::Tile>(lines);
  if (first == nullptr || !repeats_along(graph, *first, 2)) return false;
  const TensorId small = graph.before_reshapes(first->inputs[0]);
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
