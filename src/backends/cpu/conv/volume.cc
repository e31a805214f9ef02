#include "backends/cpu/conv/volume.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/cpu/conv/volume_bytes.h"
#include "backends/cpu/families.h"
#include "base/buffer.h"
#include "base/error.h"
#include "kernels/depthwise.h"

namespace slipstream::cpu {
namespace {

bool has_three_axes(const Node& node) { return node.is<ops::Conv3D>() || node.is<ops::TransposeConv3D>(); }

void take_window(const Node& node, Volume& volume) {
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { op.window, op.activation; }) {
          volume.window = op.window;
          volume.activation = op.activation;
        }
      },
      node.op);
  if (has_three_axes(node)) return;
  ops::Window& window = volume.window;
  for (ops::Spatial* values : {&window.size, &window.stride, &window.dilation})
    *values = {1, (*values)[0], (*values)[1]};
  window.before = {0, window.before[0], window.before[1]};
  volume.in.insert(1, 1);
  volume.out.insert(1, 1);
}

void describe_filter(const Node& node, const Tensor& filter, Volume& volume) {
  const Index inputs = volume.in[4], outputs = volume.out[4], per_output = filter.count() / outputs;
  const Index taps = volume.window.size[0] * volume.window.size[1] * volume.window.size[2];
  const auto set = [&](Index matrices, Index columns, Index depth, const ops::Spatial& strides) {
    volume.matrices = matrices;
    volume.columns = columns;
    volume.depth = depth;
    volume.matrix_stride = strides[0];
    volume.column_stride = strides[1];
    volume.depth_stride = strides[2];
  };
  const Index groups = inputs / (per_output / taps), columns = outputs / groups;
  if (node.is<ops::DepthwiseConv2D>()) return set(taps, outputs, 1, {outputs, 1, 0});
  if (node.is<ops::TransposeConv2D>()) return set(taps, outputs, inputs, {inputs, per_output, 1});
  if (node.is<ops::TransposeConv3D>()) return set(taps, outputs, inputs, {outputs * inputs, inputs, 1});
  if (node.is<ops::Conv2D>()) return set(groups, columns, per_output, {columns * per_output, per_output, 1});
  set(groups, columns, per_output, {columns, 1, outputs});
}

void find_segments(Volume& volume) {
  const ops::Window& window = volume.window;
  for (int axis = 0; axis < 3; ++axis) {
    const Index reach =
        (volume.out[axis + 1] - 1) * window.stride[axis] + (window.size[axis] - 1) * window.dilation[axis] + 1;
    volume.padded[axis + 1] = std::max(reach, window.before[axis] + volume.in[axis + 1]);
  }
  const bool joins = volume.kind == Volume::plain
                         ? volume.matrices == 1
                         : volume.columns >= volume.kernels->lanes &&
                               volume.kernels->depthwise->sliding(window.size[2], window.stride[2]) != nullptr;
  volume.joined_taps = joins && window.dilation[2] == 1 ? window.size[2] : 1;
  const Dims strides = dense_strides(volume.padded);
  for (Index z = 0; z < window.size[0]; ++z) {
    for (Index y = 0; y < window.size[1]; ++y) {
      for (Index x = 0; x < window.size[2]; x += volume.joined_taps) {
        volume.segments.push_back(4 * (z * window.dilation[0] * strides[1] + y * window.dilation[1] * strides[2] +
                                       x * window.dilation[2] * strides[3]));
      }
    }
  }
}

kernels::Encoding centring(const Tensor& tensor) { return {format_of(tensor).storage, 1, format_of(tensor).zero}; }

Volume describe_volume(const Builder& builder, const Node& node) {
  const Tensor& filter = builder.graph.input(node, 1);
  Volume volume{};
  const bool is_transposed = node.is<ops::TransposeConv2D>() || node.is<ops::TransposeConv3D>();
  volume.kind =
      is_transposed ? Volume::transposed : (node.is<ops::DepthwiseConv2D>() ? Volume::depthwise : Volume::plain);
  volume.kernels = &builder.kernels;
  volume.in = builder.graph.input(node).shape;
  volume.out = builder.graph.output(node).shape;
  take_window(node, volume);
  describe_filter(node, filter, volume);
  volume.padded = volume.in;
  volume.input_encoding = centring(builder.graph.input(node));
  if (!is_transposed) find_segments(volume);
  return volume;
}

bool can_run(const Graph& graph, const Node& node) {
  const bool is_image = node.is<ops::Conv2D>() || node.is<ops::DepthwiseConv2D>() || node.is<ops::TransposeConv2D>();
  if (!is_image && !has_three_axes(node)) return false;
  const Tensor &input = graph.input(node), &filter = graph.input(node, 1), &output = graph.output(node);
  if (node.is<ops::DepthwiseConv2D>() &&
      (input.shape.size() != 4 || filter.shape.size() != 4 || input.shape[3] != filter.shape[3]))
    return false;
  if (filter.count() == 0) return false;
  if (input.type != DType::f32) return is_image && is_byte_convolution(graph, node);
  return filter.type == DType::f32 && output.type == DType::f32 &&
         (!node.has_input(2) || graph.input(node, 2).type == DType::f32);
}

// A filter may grow after its node was accepted, and must then still run.
bool accepts_volume(const Graph& graph, const Node& node) {
  return can_run(graph, node) && (graph.input(node).type == DType::f32 || has_exact_byte_sums(graph, node));
}

std::shared_ptr<const Buffer> pack_constant(const Builder& builder, const Volume& volume, const Tensor& filter) {
  const std::string layout =
      text("volume ", builder.kernels.isa, ' ', volume.matrices, ' ', volume.columns, ' ', volume.depth, ' ',
           volume.matrix_stride, ' ', volume.column_stride, ' ', volume.depth_stride);
  return builder.weights.get<Buffer>(filter.constant, layout, [&] {
    Buffer packed = Buffer::zeroed(byte_size(DType::f32, volume.matrices * volume.matrix_floats()));
    pack_filter(volume, filter.constant->as<float>(), packed.as<float>());
    return packed;
  });
}

struct VolumePlan {
  Volume volume;
  std::shared_ptr<const Buffer> packed = nullptr;  // A constant filter.
  std::optional<ByteSums> bytes = std::nullopt;
  kernels::Encoding filter_encoding = {};
  Index filter_count = 0;
  bool has_bias = false;
  // The shared scratch has the bias, and then whichever of these are needed. Places count floats.
  Index weights_at = 0, padded_at = 0, filter_at = 0, sums_at = 0, end = 0;
  Index padded_planes = 0, pad_tasks = 1, tasks = 1;
};

void lay_out_scratch(VolumePlan& plan) {
  const Volume& volume = plan.volume;
  const bool pads = volume.padded != volume.in || plan.bytes;
  const auto take = [&](bool is_needed, Index count) {
    return std::exchange(plan.end, checked_add(plan.end, is_needed ? round_up(count, kernels::kColumnSlack) : 0));
  };
  take(true, volume.out[4] + kernels::kColumnSlack);
  plan.weights_at = take(!plan.packed, checked_multiply(volume.matrices, volume.matrix_floats()));
  plan.padded_at = take(pads, elements(volume.padded));
  plan.filter_at = take(plan.bytes.has_value(), plan.filter_count);
  plan.sums_at = take(plan.bytes.has_value(), elements(volume.out));
  plan.padded_planes = pads ? volume.padded[0] * volume.padded[1] : 0;
}

void prepare_weights(const VolumePlan& plan, const Frame& frame, float* floats) {
  const Volume& volume = plan.volume;
  std::fill_n(floats, plan.weights_at, 0.0F);
  if (plan.has_bias) std::copy_n(plan.bytes ? plan.bytes->bias.data() : frame.in<float>(2), volume.out[4], floats);
  if (plan.packed) return;
  if (plan.bytes)
    volume.kernels->convert->decode(frame.in(1), 0, plan.filter_encoding, 1, plan.filter_count,
                                    floats + plan.filter_at);
  pack_filter(volume, plan.bytes ? floats + plan.filter_at : frame.in<float>(1), floats + plan.weights_at);
}

void run_volume(const VolumePlan& plan, const Frame& frame) {
  const Volume& volume = plan.volume;
  auto* const floats = reinterpret_cast<float*>(frame.shared_scratch);
  prepare_weights(plan, frame, floats);
  frame.pool->parallel_for(plan.pad_tasks, [&](Index task, int) {
    const Range planes = part_of(plan.padded_planes, task, plan.pad_tasks);
    for (Index plane = planes.begin; plane < planes.end; ++plane)
      pad_plane(volume, frame.in(), plane, floats + plan.padded_at);
  });
  const Index lines = elements(volume.out, 0, 3), height = volume.out[2], line = elements(volume.out, 3, 5);
  frame.pool->parallel_for(plan.tasks, [&](Index task, int thread) {
    const VolumeOperands operands{
        plan.padded_planes > 0 ? frame.shared_scratch + 4 * plan.padded_at : frame.state<std::byte>(0),
        plan.packed ? plan.packed->as<float>() : floats + plan.weights_at, floats,
        plan.bytes ? frame.shared_scratch + 4 * plan.sums_at : frame.out(), frame.scratch(thread)};
    const Range part = part_of(lines, task, plan.tasks);
    for (Index plane = part.begin / height; plane * height < part.end; ++plane) {
      convolve_lines(volume, operands, plane,
                     {std::max<Index>(part.begin - plane * height, 0), std::min(part.end - plane * height, height)});
    }
    if (plan.bytes) {
      requantize(*volume.kernels, *plan.bytes, floats + plan.sums_at + part.begin * line, part.size() * line,
                 frame.out() + part.begin * line);
    }
  });
}

void build_volume(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!can_run(builder.graph, node)) return;
  const Tensor& filter = builder.graph.input(node, 1);
  VolumePlan plan{.volume = describe_volume(builder, node),
                  .filter_encoding = centring(filter),
                  .filter_count = filter.count(),
                  .has_bias = node.has_input(2)};
  Volume& volume = plan.volume;
  if (filter.constant) plan.packed = pack_constant(builder, volume, filter);
  if (filter.type != DType::f32) plan.bytes = describe_byte_sums(builder, node, std::exchange(volume.activation, {}));
  lay_out_scratch(plan);
  Step step{.kernel = text(volume.kind == Volume::transposed ? "transposed " : "",
                           volume.kind == Volume::depthwise ? "depthwise" : "conv", has_three_axes(node) ? " 3-d" : "",
                           " f32", plan.packed ? "" : " with a run-time filter"),
            .inputs = {node.inputs[0], plan.packed ? kNoTensor : node.inputs[1], node.inputs[2]},
            .outputs = node.outputs,
            .shared_scratch_bytes = byte_size(DType::f32, plan.end),
            .thread_scratch_bytes = std::ssize(volume.segments) * Index{sizeof(kernels::TapRow)},
            .macs = elements(volume.kind == Volume::transposed ? volume.in : volume.out, 0, 4) * filter.count(),
            .weight_bytes = plan.packed ? plan.packed->size() : 0};
  plan.pad_tasks = task_count(builder.threads, plan.padded_planes, step.shared_scratch_bytes / 8);
  plan.tasks = task_count(builder.threads, elements(volume.out, 0, 3), step.macs / (2 * builder.kernels.lanes));
  step.run = [plan = std::move(plan)](const Frame& frame) { run_volume(plan, frame); };
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kVolumeFamily = {accepts_volume, build_volume};

}  // namespace slipstream::cpu
