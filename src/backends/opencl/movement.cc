// Operators that only move elements, as copies.
#include <algorithm>

#include "backends/opencl/copy.h"
#include "backends/opencl/families.h"
#include "backends/opencl/stage.h"
#include "base/error.h"
#include "graph/quantized.h"
#include "graph/shapes.h"

namespace slipstream::opencl {
namespace {

Refusal refuse_movement(const Graph& graph, const Node& node) {
  const size_t data_inputs = node.is<ops::Gather>() ? 1 : first_shape_operand(node);
  for (size_t position = 0; position < data_inputs; ++position) {
    if (!node.has_input(position)) continue;
    const Tensor& x = graph.input(node, position);
    const bool is_plain_byte =
        (x.type == DType::i8 || x.type == DType::u8 || x.type == DType::boolean) && !is_quantized(x);
    if (!is_real(x) && !is_plain_byte) return no_kernel_for(x);
  }
  if (is_quantized(graph.output(node)) && !is_real(graph.output(node))) return no_kernel_for(graph.output(node));
  if (node.is<ops::Pad>() && node.has_input(1) && !graph.input(node, 1).constant)
    return "its fill value is not constant";
  const auto* gather = node.as<ops::Gather>();
  if (gather != nullptr && (!graph.input(node, 1).constant || gather->batch_dims != 0))
    return "its indices are not one constant list";
  return std::nullopt;
}

class Mover {
 public:
  Mover(Builder& builder, const Node& node)
      : builder_(builder), node_(node), x_(builder.graph.input(node).shape), y_(builder.graph.output(node).shape) {}

  void operator()(const ops::Transpose& op) { move("transpose", permuted_axes(x_, op.permutation)); }

  void operator()(const ops::Slice& op) {
    Dims strides = dense_strides(x_);
    Index first = 0;
    for (int axis = 0; axis < x_.size(); ++axis) {
      first += op.begin[axis] * strides[axis];
      strides[axis] *= op.extent[axis] > 1 ? op.step[axis] : 1;
    }
    move("slice", strided_axes(op.extent, strides), first);
  }

  void operator()(const ops::Concat& op) {
    builder_.name("concat");
    const Operand y = builder_.write(node_.outputs[0]);
    const Index rows = elements(y_, 0, op.axis), whole = elements(y_) / rows;
    Index first = 0;
    for (const TensorId id : node_.inputs) {
      const Index run = builder_.graph[id].count() / rows;
      // A part that is not ready was stored here by its own kernel.
      if (builder_.is_ready(id))
        add_copy(builder_, {builder_.read(id), y, {{rows, run, {}, whole}, {run, 1}}, 0, first});
      first += run;
    }
  }

  void operator()(const ops::Pad& op) {
    const Index edge = op.mode == ops::Pad::symmetric ? 1 : 0;  // Whether the edge is repeated.
    const auto locate = [&](int axis, Index place) {
      const Index source = place - op.before[axis], last = x_[axis] - 1;
      if (op.mode == ops::Pad::constant) return source;
      return source < 0 ? -source - edge : source > last ? 2 * last - source + edge : source;
    };
    move("pad", mapped_axes(x_, y_, locate), 0, fill_value());
  }

  void operator()(const ops::Broadcast& /*op*/) { move("broadcast", strided_axes(y_, broadcast_strides(x_, y_))); }

  void operator()(const ops::Tile& /*op*/) {
    const Dims strides = dense_strides(x_);
    std::vector<CopyAxis> axes;
    for (int axis = 0; axis < x_.size(); ++axis) {
      axes.push_back({y_[axis] / x_[axis], 0});
      axes.push_back({x_[axis], strides[axis]});
    }
    move("tile", std::move(axes));
  }

  void operator()(const ops::DepthToSpace& op) {
    move("depth_to_space", permuted_axes({x_[0], x_[1], x_[2], op.block, op.block, y_[3]}, {0, 1, 3, 2, 4, 5}));
  }

  void operator()(const ops::SpaceToDepth& op) {
    move("space_to_depth", permuted_axes({y_[0], y_[1], op.block, y_[2], op.block, x_[3]}, {0, 1, 3, 2, 4, 5}));
  }

  // Pads, and then sends the places of a block to different images.
  void operator()(const ops::SpaceToBatch& op) {
    const int spatial = op.block.size();
    Dims padded = x_;
    for (int axis = 0; axis < spatial; ++axis) padded[axis + 1] = y_[axis + 1] * op.block[axis];
    const auto locate = [&](int axis, Index place) { return place - op.before[axis - 1]; };
    const Operand source =
        rearranged(builder_, builder_.read(node_.inputs[0]), mapped_axes(x_, padded, locate), 0, fill_value());
    const Dims strides = dense_strides(padded);
    std::vector<CopyAxis> axes = strided_axes(y_, strides);
    axes[0].extent = x_[0];
    for (int axis = 0; axis < spatial; ++axis) axes[axis + 1].from_stride *= op.block[axis];
    for (int axis = spatial - 1; axis >= 0; --axis) axes.insert(axes.begin(), {op.block[axis], strides[axis + 1]});
    builder_.name("space_to_batch");
    add_copy(builder_, {source, builder_.write(node_.outputs[0]), std::move(axes)});
  }

  // Along each spatial axis, a place decides both a part of the image's number and the place in that image.
  void operator()(const ops::BatchToSpace& op) {
    const Dims strides = dense_strides(x_);
    std::vector<CopyAxis> axes = strided_axes(y_, strides);
    const Index pixel = strides[op.block.size()];
    Index image_step = y_[0] * strides[0];
    for (int axis = op.block.size() - 1; axis >= 0; --axis) {
      axes[axis + 1].from_stride = pixel;
      for (Index place = op.before[axis]; place < op.before[axis] + y_[axis + 1]; ++place) {
        const Index offset = place % op.block[axis] * image_step + place / op.block[axis] * strides[axis + 1];
        axes[axis + 1].sources.push_back(offset / pixel);
      }
      image_step *= op.block[axis];
    }
    move("batch_to_space", std::move(axes));
  }

  void operator()(const ops::Gather& op) {
    std::vector<Index> indices = builder_.graph.input(node_, 1).constant->integers();
    const Index extent = x_[op.axis], run = elements(x_, op.axis + 1, x_.size()), count = std::ssize(indices);
    for (const Index index : indices) {
      require(index >= 0 && index < extent, "index ", index, " is out of range for an axis of extent ", extent);
    }
    move("gather", {{elements(x_, 0, op.axis), extent * run}, {count, run, std::move(indices)}, {run, 1}});
  }

  void operator()(const ops::Reshape& /*op*/) { builder_.alias(node_.outputs[0], node_.inputs[0]); }

  template <class Other>
  void operator()(const Other& /*op*/) {
    fail("operator ", node_.op.index(), " was not simplified");
  }

 private:
  static std::vector<CopyAxis> permuted_axes(const Dims& shape, const Dims& permutation) {
    return strided_axes(permuted(shape, permutation), permuted(dense_strides(shape), permutation));
  }

  // Maps the axes on which the shapes differ by `locate(axis, place)`, and fills what that puts outside the source.
  template <class Locate>
  static std::vector<CopyAxis> mapped_axes(const Dims& from, const Dims& to, Locate locate) {
    std::vector<CopyAxis> axes = strided_axes(to, dense_strides(from));
    for (int axis = 0; axis < to.size(); ++axis) {
      for (Index place = 0; place < to[axis] && from[axis] != to[axis]; ++place) {
        const Index source = locate(axis, place);
        axes[axis].sources.push_back(source >= 0 && source < from[axis] ? source : kFilled);
      }
    }
    return axes;
  }

  float fill_value() const {
    const Graph& graph = builder_.graph;
    if (!node_.has_input(1)) return static_cast<float>(zero_of(graph.output(node_)));
    const Constant& value = *graph.input(node_, 1).constant;
    return value.type() == DType::f32 ? *value.as<float>() : static_cast<float>(value.integers()[0]);
  }

  void move(const char* name, std::vector<CopyAxis> axes, Index first = 0, float fill = 0) {
    builder_.name(name);
    add_copy(builder_,
             {builder_.read(node_.inputs[0]), builder_.write(node_.outputs[0]), std::move(axes), first, 0, fill});
  }

  Builder& builder_;
  const Node& node_;
  const Dims x_, y_;
};

void lower_movement(Builder& builder, const Node& node) { std::visit(Mover(builder, node), node.op); }

}  // namespace

const Family kMovementFamily = {
    is_one_of<ops::Reshape, ops::Squeeze, ops::ExpandDims, ops::Transpose, ops::Slice, ops::StridedSlice, ops::Reverse,
              ops::Concat, ops::Pack, ops::Split, ops::Unpack, ops::Pad, ops::Broadcast, ops::Tile, ops::DepthToSpace,
              ops::SpaceToDepth, ops::SpaceToBatch, ops::BatchToSpace, ops::Gather>,
    refuse_movement, lower_movement};

}  // namespace slipstream::opencl
