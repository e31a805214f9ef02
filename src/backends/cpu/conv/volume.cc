// Float convolution over three axes: one GEMM per plane of output, whose rows are segments of the padded volume.
#include <cstring>

#include "backends/cpu/families.h"
#include "backends/cpu/matrix.h"

namespace slipstream::cpu {
namespace {

struct Volume {
  const kernels::GemmKernels* gemm;
  Dims in, padded, out;  // [batch, depth, height, width, channels]
  ops::Window window;
  ops::Clamp activation;
  std::shared_ptr<const PackedMatrix> matrix = {};
  std::vector<float> bias = {};
  std::vector<Index> segments = {};
  Index segment_steps = 0;
};

// Planes count over the batch and the depth.
void pad_plane(const Volume& volume, const float* input, Index plane, float* padded) {
  const Dims &in = volume.in, &to = volume.padded;
  const ops::Spatial& before = volume.window.before;
  const Index z = plane % to[1] - before[0], line = in[3] * in[4];
  padded += plane * to[2] * to[3] * to[4];
  std::memset(padded, 0, sizeof(float) * to[2] * to[3] * to[4]);
  if (z < 0 || z >= in[1]) return;
  input += (plane / to[1] * in[1] + z) * in[2] * line;
  for (Index y = 0; y < in[2]; ++y) {
    std::memcpy(padded + ((y + before[1]) * to[3] + before[2]) * to[4], input + y * line, sizeof(float) * line);
  }
}

void convolve_plane(const Volume& volume, std::byte* input, Index plane, Range lines, std::byte* output) {
  const Dims &in = volume.padded, &out = volume.out;
  const ops::Spatial& stride = volume.window.stride;
  const Index step = 4 * in[4], line_step = in[3] * step, out_step = 4 * out[4];
  const Index z = plane / out[1] * in[1] + plane % out[1] * stride[0];
  kernels::GemmCall call{
      .rows = lines.size() * out[3],
      .width = out[3],
      .activations = {input + (z * in[2] + lines.begin * stride[1]) * line_step, stride[2] * step,
                      stride[1] * line_step},
      .out = {output + (plane * out[2] + lines.begin) * out[3] * out_step, out_step, out[3] * out_step},
      .segments = volume.segments.data(),
      .segment_count = std::ssize(volume.segments),
      .segment_steps = volume.segment_steps,
      .initial = volume.bias.data(),
      .epilogue = {.min = volume.activation.min, .max = volume.activation.max}};
  multiply(*volume.gemm, *volume.matrix, call, {0, out[4]});
}

Volume describe_volume(const Builder& builder, const Node& node) {
  const ops::Conv3D& op = *node.as<ops::Conv3D>();
  const ops::Window& window = op.window;
  const Tensor& filter = builder.graph.input(node, 1);
  const Dims &in = builder.graph.input(node).shape, &out = builder.graph.output(node).shape;
  Volume volume{builder.kernels.gemm, in, in, out, window, op.activation};
  for (int axis = 0; axis < 3; ++axis) {
    const Index reach = (out[axis + 1] - 1) * window.stride[axis] + (window.size[axis] - 1) * window.dilation[axis] + 1;
    volume.padded[axis + 1] = std::max(reach, window.before[axis] + in[axis + 1]);
  }

  const Index outputs = out[4], depth = filter.count() / outputs;
  const auto runs = [&](Index column, std::vector<WeightRun>& list) {
    list.push_back({0, column, depth, outputs});
    return column;
  };
  volume.matrix = pack_matrix(builder, {filter, outputs, depth, runs, "outputs last"}, WeightKind::f32);
  volume.bias.resize(outputs + kernels::kColumnSlack);
  if (node.has_input(2)) std::copy_n(builder.graph.input(node, 2).constant->as<float>(), outputs, volume.bias.begin());

  const Dims strides = dense_strides(volume.padded);
  const Index joined = window.dilation[2] == 1 ? window.size[2] : 1;
  volume.segment_steps = joined * in[4];
  for (Index z = 0; z < window.size[0]; ++z) {
    for (Index y = 0; y < window.size[1]; ++y) {
      for (Index x = 0; x < window.size[2]; x += joined) {
        volume.segments.push_back(4 * (z * window.dilation[0] * strides[1] + y * window.dilation[1] * strides[2] +
                                       x * window.dilation[2] * strides[3]));
      }
    }
  }
  return volume;
}

bool accepts_volume(const Graph& graph, const Node& node) {
  if (!node.is<ops::Conv3D>() || graph.input(node).type != DType::f32) return false;
  const Tensor& filter = graph.input(node, 1);
  return filter.constant && filter.type == DType::f32 && filter.count() > 0 &&
         (!node.has_input(2) || graph.input(node, 2).constant);
}

void build_volume(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_volume(builder.graph, node)) return;
  Volume volume = describe_volume(builder, node);
  const bool pads = volume.padded != volume.in;
  Step step{.kernel = "conv 3-d f32",
            .inputs = {node.inputs[0]},
            .outputs = node.outputs,
            .shared_scratch_bytes = pads ? byte_size(DType::f32, elements(volume.padded)) : 0,
            .macs = elements(volume.out, 0, 4) * builder.graph.input(node, 1).count(),
            .weight_bytes = volume.matrix->bytes()};
  const Index padded_planes = pads ? volume.padded[0] * volume.padded[1] : 0, height = volume.out[2];
  const Index lines = elements(volume.out, 0, 3),
              pad_tasks = task_count(builder.threads, padded_planes, step.shared_scratch_bytes / 8);
  const Index tasks = task_count(builder.threads, lines, step.macs / (2 * builder.kernels.lanes));
  step.run = [=, volume = std::move(volume)](const Frame& frame) {
    frame.pool->parallel_for(pad_tasks, [&](Index task, int) {
      const Range planes = part_of(padded_planes, task, pad_tasks);
      for (Index plane = planes.begin; plane < planes.end; ++plane) {
        pad_plane(volume, frame.in<float>(), plane, reinterpret_cast<float*>(frame.shared_scratch));
      }
    });
    frame.pool->parallel_for(tasks, [&](Index task, int) {
      const Range part = part_of(lines, task, tasks);
      for (Index plane = part.begin / height; plane * height < part.end; ++plane) {
        const Range own = {std::max<Index>(part.begin - plane * height, 0),
                           std::min(part.end - plane * height, height)};
        convolve_plane(volume, pads ? frame.shared_scratch : frame.state<std::byte>(0), plane, own, frame.out());
      }
    });
  };
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kVolumeFamily = {accepts_volume, build_volume};

}  // namespace slipstream::cpu
