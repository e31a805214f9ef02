#include <algorithm>
#include <cstring>

#include "backends/cpu/conv/volume.h"
#include "kernels/depthwise.h"
#include "kernels/elementwise.h"
#include "kernels/movement.h"

namespace slipstream::cpu {
namespace {

kernels::Walk output_of(const Volume& volume, const VolumeOperands& operands, Index plane, Index line) {
  const Index step = 4 * volume.out[4], line_step = volume.out[3] * step;
  return {operands.output + (plane * volume.out[2] + line) * line_step, step, line_step};
}

kernels::Walk windows_of(const Volume& volume, const VolumeOperands& operands, Index plane, Index line) {
  const Dims &in = volume.padded, &out = volume.out;
  const ops::Spatial& stride = volume.window.stride;
  const Index step = 4 * in[4], line_step = in[3] * step, z = plane / out[1] * in[1] + plane % out[1] * stride[0];
  return {operands.input + (z * in[2] + line * stride[1]) * line_step, stride[2] * step, stride[1] * line_step};
}

void multiply_matrix(const Volume& volume, const float* weights, Index matrix, kernels::GemmCall& call) {
  call.columns = volume.columns;
  call.weights = reinterpret_cast<const std::byte*>(weights + matrix * volume.matrix_floats());
  call.column_bytes = 4 * volume.depth;
  volume.kernels->gemm->multiply[kernels::WeightKind::f32](call);
}

// One product for each group, whose rows are segments of the padded volume.
void multiply_windows(const Volume& volume, const VolumeOperands& operands, Index plane, Range lines) {
  const Index inputs = volume.in[4] / volume.matrices;
  for (Index group = 0; group < volume.matrices; ++group) {
    kernels::GemmCall call{.rows = lines.size() * volume.out[3],
                           .width = volume.out[3],
                           .activations = windows_of(volume, operands, plane, lines.begin),
                           .out = output_of(volume, operands, plane, lines.begin),
                           .segments = volume.segments.data(),
                           .segment_count = std::ssize(volume.segments),
                           .segment_steps = volume.joined_taps * inputs,
                           .initial = operands.bias + group * volume.columns,
                           .epilogue = {.min = volume.activation.min, .max = volume.activation.max}};
    call.activations.first += 4 * group * inputs;
    call.out.first += 4 * group * volume.columns;
    multiply_matrix(volume, operands.weights, group, call);
  }
}

void slide_window(const Volume& volume, const VolumeOperands& operands, Index plane, Index line) {
  const kernels::DepthwiseKernels& depthwise = *volume.kernels->depthwise;
  const bool slides = volume.joined_taps > 1;
  const kernels::Walk windows = windows_of(volume, operands, plane, line);
  const Index count = std::ssize(volume.segments), weight_step = volume.matrix_floats();
  auto* rows = reinterpret_cast<kernels::TapRow*>(operands.scratch);
  for (Index i = 0; i < count; ++i) {
    rows[i] = {windows.first + volume.segments[i], operands.weights + i * volume.joined_taps * weight_step, 0,
               slides ? volume.padded[3] : volume.out[3]};
  }
  const kernels::Epilogue epilogue{.min = volume.activation.min, .max = volume.activation.max};
  (slides ? depthwise.sliding(volume.joined_taps, volume.window.stride[2])
          : depthwise.general)({.rows = rows,
                                .row_count = count,
                                .taps = volume.joined_taps,
                                .input_step = slides ? 4 * volume.in[4] : windows.step,
                                .weight_step = weight_step,
                                .width = volume.out[3],
                                .first_channel = 0,
                                .end_channel = volume.columns,
                                .initial = operands.bias,
                                .out = output_of(volume, operands, plane, line),
                                .residual = {},
                                .epilogue = &epilogue});
}

// The input that reaches an output of a transposed convolution through this tap, or -1.
Index source_of(const Volume& volume, int axis, Index output, Index tap) {
  const ops::Window& window = volume.window;
  const Index place = output + window.before[axis] - tap * window.dilation[axis];
  const bool exists =
      place >= 0 && place % window.stride[axis] == 0 && place / window.stride[axis] < volume.in[axis + 1];
  return exists ? place / window.stride[axis] : -1;
}

// Adds a line of input, times each tap of one row of the filter, to a line of output.
void spread_line(const Volume& volume, std::byte* from, const float* row_weights, const kernels::Walk& out) {
  constexpr Index kSegment = 0;
  const Index stride = volume.window.stride[2];
  for (Index tap = 0; tap < volume.window.size[2]; ++tap) {
    const Index shift = tap * volume.window.dilation[2] - volume.window.before[2];
    const Index first = ceil_div(std::max<Index>(0, -shift), stride);
    const Index end = std::min(volume.in[3], ceil_div(std::max<Index>(0, volume.out[3] - shift), stride));
    if (first >= end) continue;
    const kernels::Walk pixels = {out.first + (first * stride + shift) * out.step, stride * out.step};
    kernels::GemmCall call{.rows = end - first,
                           .activations = {from + 4 * first * volume.depth, 4 * volume.depth},
                           .out = pixels,
                           .residual = pixels,
                           .segments = &kSegment,
                           .segment_count = 1,
                           .segment_steps = volume.depth,
                           .epilogue = {.residual_columns = volume.columns}};
    multiply_matrix(volume, row_weights, tap, call);
  }
}

void gather_line(const Volume& volume, const VolumeOperands& operands, Index plane, Index line) {
  const Dims& in = volume.in;
  const ops::Spatial& size = volume.window.size;
  const kernels::Walk out = output_of(volume, operands, plane, line);
  volume.kernels->convert->restore(operands.bias, 0, kernels::Storage::f32, 0, volume.out[3], volume.columns,
                                   kernels::Storage::f32, out.first, out.step);
  for (Index tap_z = 0; tap_z < size[0]; ++tap_z) {
    const Index z = source_of(volume, 0, plane % volume.out[1], tap_z);
    for (Index tap_y = 0; z >= 0 && tap_y < size[1]; ++tap_y) {
      const Index y = source_of(volume, 1, line, tap_y);
      if (y < 0) continue;
      spread_line(volume, operands.input + 4 * ((plane / volume.out[1] * in[1] + z) * in[2] + y) * in[3] * in[4],
                  operands.weights + (tap_z * size[1] + tap_y) * size[2] * volume.matrix_floats(), out);
    }
  }
  if (volume.activation == ops::Clamp{}) return;
  auto* const sums = reinterpret_cast<float*>(out.first);
  volume.kernels->elementwise->kernel_for(kernels::Function::clamp)(
      sums, sums, sums, {.min = volume.activation.min, .max = volume.activation.max}, out.line_step / 4, sums);
}

}  // namespace

void pack_filter(const Volume& volume, const float* filter, float* packed) {
  const kernels::Table& table = *volume.kernels;
  const Index panel = volume.kind == Volume::depthwise ? volume.columns : table.gemm->panel_columns;
  for (Index matrix = 0; matrix < volume.matrices; ++matrix) {
    for (Index first = 0; first < volume.columns; first += panel) {
      const Index count = std::min(panel, volume.columns - first), step = 4 * round_up(count, table.lanes);
      const auto* from =
          reinterpret_cast<const std::byte*>(filter + matrix * volume.matrix_stride + first * volume.column_stride);
      auto* to = reinterpret_cast<std::byte*>(packed + matrix * volume.matrix_floats() + first * volume.depth);
      if (volume.depth_stride == 1) {
        table.movement->transpose({volume.depth, count, 4, 4, 4 * volume.column_stride, step, 4}, from, to);
      } else {
        table.movement->copy({1, volume.depth, 4 * count, 0, 4 * volume.depth_stride, 0, step}, from, to);
      }
    }
  }
}

void pad_plane(const Volume& volume, const std::byte* input, Index plane, float* padded) {
  const Dims &in = volume.in, &to = volume.padded;
  const ops::Spatial before = volume.kind == Volume::transposed ? ops::Spatial{} : volume.window.before;
  const Index z = plane % to[1] - before[0], line = in[3] * in[4];
  padded += plane * to[2] * to[3] * to[4];
  std::memset(padded, 0, sizeof(float) * to[2] * to[3] * to[4]);
  if (z < 0 || z >= in[1]) return;
  const Index line_step = line * size_of(volume.input_encoding.storage);
  input += (plane / to[1] * in[1] + z) * in[2] * line_step;
  for (Index y = 0; y < in[2]; ++y) {
    volume.kernels->convert->decode(input + y * line_step, 0, volume.input_encoding, 1, line,
                                    padded + ((y + before[1]) * to[3] + before[2]) * to[4]);
  }
}

void convolve_lines(const Volume& volume, const VolumeOperands& operands, Index plane, Range lines) {
  if (volume.kind == Volume::plain) return multiply_windows(volume, operands, plane, lines);
  for (Index line = lines.begin; line < lines.end; ++line)
    (volume.kind == Volume::depthwise ? slide_window : gather_line)(volume, operands, plane, line);
}

}  // namespace slipstream::cpu
