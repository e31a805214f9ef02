// Operators that only move elements. Each becomes views where the memory allows, and strided copies otherwise.
#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/families.h"
#include "backends/cpu/strided_copy.h"
#include "backends/cpu/tasks.h"
#include "graph/quantized.h"

namespace slipstream::cpu {
namespace {

Index dot(const Dims& a, const Dims& b) {
  Index sum = 0;
  for (int axis = 0; axis < a.size(); ++axis) sum += a[axis] * b[axis];
  return sum;
}

// Collects the copies that make up one node's output. They must not overlap.
class Mover {
 public:
  static constexpr int kZero = -1;  // As a source: the stored value of the real number 0.

  Mover(Builder& builder, NodeId id)
      : node(builder.node(id)),
        x(builder.graph.input(node).shape),
        y(builder.graph.output(node).shape),
        builder_(builder),
        id_(id),
        width_(byte_size(builder.graph.output(node).type)) {}

  const Node& node;
  const Dims x, y;

  // Offsets are in elements.
  void copy(int source, std::vector<CopyAxis> axes, Index from = 0, Index to = 0) {
    if (std::any_of(axes.begin(), axes.end(), [](const CopyAxis& axis) { return axis.extent <= 0; })) return;
    if (source != kZero) {
      inputs_.push_back(node.inputs[source]);
      source = static_cast<int>(inputs_.size() - 1);
    }
    pieces_.push_back({source, from * width_, to * width_, {*builder_.kernels.movement, std::move(axes), width_}});
  }

  // The whole output, read through these strides when it is seen in this shape.
  void copy_all(const Dims& shape, const Dims& strides, Index from = 0) {
    copy(0, copy_axes(shape, strides, dense_strides(shape)), from);
  }

  // For a node that is one copy: makes one end a view of the other instead, if it can.
  bool share_memory() {
    if (pieces_.size() != 1 || !pieces_[0].copy.is_contiguous()) return false;
    const TensorId input = node.inputs[0], output = node.outputs[0];
    // A Bitcast to another width could misalign one of them.
    if (builder_.graph[input].is_state || byte_size(builder_.graph[input].type) != width_) return false;
    if (builder_.can_be_view(output)) {
      builder_.alias(output, input, pieces_[0].from);
    } else if (builder_.can_be_view(input) && builder_.graph[input].bytes() == builder_.graph[output].bytes()) {
      builder_.alias(input, output);
    } else {
      return false;
    }
    builder_.take({id_});
    return true;
  }

  // Emits the copies made since the last call as one step.
  void emit(const char* name) {
    if (pieces_.empty()) return builder_.take({id_});
    // Copies that interleave take turns on a part of the output that stays in cache.
    constexpr Index kCachedBytes = 64 << 10;
    Index bytes = 0, cycles = 0;
    for (const Piece& piece : pieces_) {
      bytes += piece.copy.bytes();
      cycles += piece.copy.cycles();
    }
    const Index tasks = task_count(builder_.threads, bytes, cycles, bytes);
    const Index turns = pieces_.size() > 1 ? ceil_div(bytes, tasks * kCachedBytes) : 1;
    const Tensor& output = builder_.graph.output(node);
    const int64_t zero = is_quantized(output) ? output.quantization.zero_point : 0;

    Step step{.kernel = name, .inputs = std::exchange(inputs_, {}), .outputs = node.outputs};
    const auto is_plain = [](const Piece& piece) { return piece.source != kZero && piece.copy.is_contiguous(); };
    if (tasks * turns == 1 && std::all_of(pieces_.begin(), pieces_.end(), is_plain)) {
      // Streaming models make dozens of such small copies in every call.
      step.run = [pieces = std::exchange(pieces_, {})](const Frame& frame) {
        for (const Piece& piece : pieces)
          std::memcpy(frame.out() + piece.to, frame.in(piece.source) + piece.from, piece.copy.bytes());
      };
      return builder_.emit({id_}, std::move(step));
    }
    step.run = [pieces = std::exchange(pieces_, {}), tasks, turns, zero](const Frame& frame) {
      frame.pool->parallel_for(tasks, [&](Index task, int /*thread*/) {
        for (Index part = task * turns; part < (task + 1) * turns; ++part) {
          for (const Piece& piece : pieces) {
            const auto* from =
                piece.source == kZero ? reinterpret_cast<const std::byte*>(&zero) : frame.in(piece.source);
            piece.copy.run(from + piece.from, frame.out() + piece.to, part, tasks * turns);
          }
        }
      });
    };
    builder_.emit({id_}, std::move(step));
  }

 private:
  struct Piece {
    int source;
    Index from, to;
    StridedCopy copy;
  };

  Builder& builder_;
  NodeId id_;
  Index width_;
  std::vector<TensorId> inputs_;
  std::vector<Piece> pieces_;
};

void slice(Mover& mover, const ops::Slice& op) {
  const Dims strides = dense_strides(mover.x);
  Dims steps = strides;
  for (int axis = 0; axis < steps.size(); ++axis) steps[axis] *= op.extent[axis] > 1 ? op.step[axis] : 1;
  mover.copy_all(op.extent, steps, dot(op.begin, strides));
}

void transpose(Mover& mover, const Dims& shape, const Dims& permutation) {
  mover.copy_all(permuted(shape, permutation), permuted(dense_strides(shape), permutation));
}

void tile(Mover& mover) {
  const Dims from = dense_strides(mover.x), to = dense_strides(mover.y);
  std::vector<CopyAxis> axes = copy_axes(mover.x, from, to);
  for (int axis = 0; axis < from.size(); ++axis) {
    axes.push_back({mover.y[axis] / mover.x[axis], 0, mover.x[axis] * to[axis]});
  }
  mover.copy(0, std::move(axes));
}

void pad_with_value(Mover& mover, const ops::Pad& op) {
  const Dims strides = dense_strides(mover.y), still = Dims::filled(strides.size(), 0);
  const int value = mover.node.has_input(1) ? 1 : Mover::kZero;
  Dims slab = mover.y;
  Index corner = 0;
  for (int axis = 0; axis < slab.size(); ++axis) {
    slab[axis] = op.before[axis];
    mover.copy(value, copy_axes(slab, still, strides), 0, corner);
    corner += op.before[axis] * strides[axis];
    slab[axis] = op.after[axis];
    mover.copy(value, copy_axes(slab, still, strides), 0, corner + mover.x[axis] * strides[axis]);
    slab[axis] = mover.x[axis];
  }
  mover.copy(0, copy_axes(mover.x, dense_strides(mover.x), strides), 0, corner);
}

// Each axis has a mirrored head, a middle and a mirrored tail; each combination of these is one copy.
void pad_with_mirror(Mover& mover, const ops::Pad& op, const std::vector<CopyAxis>& chosen = {}, Index from = 0,
                     Index to = 0) {
  const auto axis = static_cast<int>(chosen.size());
  if (axis == mover.x.size()) return mover.copy(0, chosen, from, to);
  const Index from_stride = dense_strides(mover.x)[axis], to_stride = dense_strides(mover.y)[axis];
  const auto choose = [&](Index extent, Index first, Index direction, Index place) {
    if (extent == 0) return;
    std::vector<CopyAxis> axes = chosen;
    axes.push_back({extent, direction * from_stride, to_stride});
    pad_with_mirror(mover, op, axes, from + first * from_stride, to + place * to_stride);
  };
  const Index skipped = op.mode == ops::Pad::reflect ? 1 : 0, before = op.before[axis], extent = mover.x[axis];
  choose(extent, 0, 1, before);
  choose(before, before - 1 + skipped, -1, 0);
  choose(op.after[axis], extent - 1 - skipped, -1, before + extent);
}

// One copy for each place in the block. The larger batch is [place in the block..., image].
void between_space_and_batch(Mover& mover, const Dims& block, const Dims& before, bool to_batch) {
  const Dims &space = to_batch ? mover.x : mover.y, &batch = to_batch ? mover.y : mover.x;
  if (elements(space) == 0) return;
  const Dims space_strides = dense_strides(space), batch_strides = dense_strides(batch);
  for (Index phase = 0, phases = elements(block); phase < phases; ++phase) {
    Dims extents = space, steps = space_strides;
    Index in_space = 0, in_batch = phase * space[0] * batch_strides[0];
    for (Index axis = block.size(), rest = phase; axis >= 1; rest /= block[axis - 1], --axis) {
      const Index size = block[axis - 1], shift = before[axis - 1] - rest % size;
      const Index first = ceil_div(shift, size);
      extents[axis] = ceil_div(space[axis] + shift, size) - first;
      steps[axis] *= size;
      in_space += (first * size - shift) * space_strides[axis];
      in_batch += first * batch_strides[axis];
    }
    if (to_batch) {
      mover.copy(0, copy_axes(extents, steps, batch_strides), in_space, in_batch);
    } else {
      mover.copy(0, copy_axes(extents, batch_strides, steps), in_batch, in_space);
    }
  }
}

// Returns the step's name.
const char* plan_single_copy(Mover& mover) {
  const Node& node = mover.node;
  const Dims &x = mover.x, &y = mover.y;
  if (node.is<ops::Reshape>() || node.is<ops::Bitcast>()) {
    mover.copy_all({elements(y)}, {1});
    return "copy";
  }
  if (const auto* op = node.as<ops::Slice>()) {
    slice(mover, *op);
    return "slice";
  }
  if (const auto* op = node.as<ops::Transpose>()) {
    transpose(mover, x, op->permutation);
    return "transpose";
  }
  if (const auto* op = node.as<ops::DepthToSpace>()) {
    transpose(mover, {x[0], x[1], x[2], op->block, op->block, y[3]}, {0, 1, 3, 2, 4, 5});
    return "depth_to_space";
  }
  if (const auto* op = node.as<ops::SpaceToDepth>()) {
    transpose(mover, {y[0], y[1], op->block, y[2], op->block, x[3]}, {0, 1, 3, 2, 4, 5});
    return "space_to_depth";
  }
  if (node.is<ops::Tile>()) {
    tile(mover);
    return "tile";
  }
  mover.copy_all(y, broadcast_strides(x, y));
  return "broadcast";
}

bool moves(const Node& node) {
  return node.is<ops::Reshape>() || node.is<ops::Bitcast>() || node.is<ops::Slice>() || node.is<ops::Transpose>() ||
         node.is<ops::DepthToSpace>() || node.is<ops::SpaceToDepth>() || node.is<ops::Tile>() ||
         node.is<ops::Broadcast>() || node.is<ops::Pad>() || node.is<ops::SpaceToBatch>() ||
         node.is<ops::BatchToSpace>() || node.is<ops::Dilate>();
}

bool accepts_movement(const Graph& graph, const Node& node) {
  const bool becomes_movement = node.is<ops::Squeeze>() || node.is<ops::ExpandDims>() || node.is<ops::StridedSlice>() ||
                                node.is<ops::Reverse>() || node.is<ops::Split>() || node.is<ops::Unpack>();
  return (moves(node) || becomes_movement) && !is_packed(graph.input(node).type);
}

void build_movement(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!moves(node)) return;
  if (builder.graph.output(node).count() == 0) return builder.take({id});
  Mover mover(builder, id);
  if (const auto* pad = node.as<ops::Pad>()) {
    const bool mirrors = pad->mode != ops::Pad::constant;
    mirrors ? pad_with_mirror(mover, *pad) : pad_with_value(mover, *pad);
    mover.emit(mirrors ? "mirror_pad" : "pad");
  } else if (const auto* spread = node.as<ops::SpaceToBatch>()) {
    if (elements(mover.x) != elements(mover.y)) mover.copy(Mover::kZero, {{elements(mover.y), 0, 1}});
    mover.emit("fill");
    between_space_and_batch(mover, spread->block, spread->before, true);
    mover.emit("space_to_batch");
  } else if (const auto* dilate = node.as<ops::Dilate>()) {
    mover.copy(1, {{elements(mover.y), 0, 1}});
    mover.emit("fill");
    Dims steps = dense_strides(mover.y);
    for (int axis = 0; axis < steps.size(); ++axis) steps[axis] *= mover.x[axis] > 1 ? dilate->factors[axis] : 1;
    mover.copy(0, copy_axes(mover.x, dense_strides(mover.x), steps));
    mover.emit("dilate");
  } else if (const auto* collect = node.as<ops::BatchToSpace>()) {
    between_space_and_batch(mover, collect->block, collect->before, false);
    mover.emit("batch_to_space");
  } else {
    const char* name = plan_single_copy(mover);
    if (!mover.share_memory()) mover.emit(name);
  }
}

bool accepts_concat(const Graph& graph, const Node& node) {
  if (!node.is<ops::Concat>() && !node.is<ops::Pack>()) return false;
  return std::none_of(node.inputs.begin(), node.inputs.end(),
                      [&](TensorId id) { return is_packed(graph[id].type) || graph[id].quantization.varying; });
}

// The passes have already requantised the parts that need it.
void build_concat(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const auto* op = node.as<ops::Concat>();
  if (op == nullptr) return;
  Mover mover(builder, id);
  const Index outer = elements(mover.y, 0, op->axis), row = elements(mover.y, op->axis, mover.y.size());
  Index offset = 0;
  for (int position = 0; position < std::ssize(node.inputs); ++position) {
    const TensorId part = node.inputs[position];
    const Index length = elements(builder.graph[part].shape, op->axis, mover.y.size());
    if (builder.is_concatenated(part) || length == 0) {
      // Nothing is left to move.
    } else if (outer == 1 && builder.can_be_view(part)) {
      builder.alias(part, node.outputs[0], byte_size(builder.graph[part].type, offset));
    } else {
      mover.copy(position, {{outer, length, row}, {length, 1, 1}}, 0, offset);
    }
    offset += length;
  }
  mover.emit("concat");
}

}  // namespace

const Family kConcatFamily = {accepts_concat, build_concat};
const Family kMovementFamily = {accepts_movement, build_movement};

}  // namespace slipstream::cpu
