#include <cmath>
#include <cstring>

#include "backends/cpu/conv/layers.h"
#include "backends/cpu/matrix.h"
#include "base/leave_trail.h"
#include "kernels/movement.h"

namespace slipstream::cpu {
namespace {

constexpr Index kRowsAtOnce = 4, kRoundedAtOnce = 32;

class StagingLayer : public Layer {
 public:
  StagingLayer(const kernels::Table& kernels, const Extent& extent, Format from, const Demand& to)
      : convert_(*kernels.convert), to_(to) {
    in = out = extent;
    demand.format = from;
    tables.add(this);
    cycles = extent.pixels() * extent.channels / kernels.lanes * (to.dynamic == Dynamic::no ? 1 : 3);
  }

  // Unlike other layers, it is also asked for the lines above and below the image.
  void run(const LayerCall& call) const override {
    leave_trail();
    const int zero =
        to_.dynamic == Dynamic::per_image ? stored_zero(call.image_scale, output.format.storage) : output.format.zero;
    const Margins& zeros = to_.zeros;
    if (zeros == Margins{}) {  // Then lines follow each other without a gap.
      const Range part = part_of(call.lines.size() * out.width, call.part, call.parts);
      const Index first = call.lines.begin * out.width + part.begin;
      return convert(call, call.in + first * input.step, part.size(), call.out + first * output.step);
    }
    const bool by_lines = call.lines.size() >= call.parts;
    const Range lines = by_lines ? part_of(call.lines.size(), call.part, call.parts) : Range{0, call.lines.size()};
    const Range pixels = by_lines ? Range{0, out.width} : part_of(out.width, call.part, call.parts);
    const Range own = {call.lines.begin + lines.begin, call.lines.begin + lines.end};
    const Index first = std::clamp<Index>(0, own.begin, own.end);
    const Range inside = {first, std::clamp(out.height, first, own.end)};
    // Short lines are sooner filled whole than margin by margin.
    const bool fills_all = by_lines && output.line_step <= 2 * kCacheLine;
    if (by_lines || call.part == 0) fill_margins(call.out, own, fills_all ? Range{} : inside, zero);

    const std::byte* from = call.in + inside.begin * input.line_step + pixels.begin * input.step;
    std::byte* to = call.out + inside.begin * output.line_step + pixels.begin * output.step;
    if (to_.dynamic == Dynamic::no && is_dense(input) && is_dense(output)) {  // Then one call takes all lines.
      return convert_.restore(from, input.line_step, input.format.storage, output.format.zero - input.format.zero,
                              inside.size(), pixels.size() * in.channels, output.format.storage, to, output.line_step);
    }
    for (Index y = 0; y < inside.size(); ++y)
      convert(call, from + y * input.line_step, pixels.size(), to + y * output.line_step);
  }

 private:
  bool is_dense(const Plane& plane) const { return plane.step == in.channels * size_of(plane.format.storage); }

  // Fills all of these lines but the pixels of those `inside` the image. One line's margin touches the next one's.
  void fill_margins(std::byte* image, Range lines, Range inside, int zero) const {
    const Index left = to_.zeros.left * output.step;
    std::byte* gap = image + (lines.begin * output.line_step - left);
    for (Index y = inside.begin; y < inside.end; ++y) {
      std::byte* const pixels = image + y * output.line_step;
      std::memset(gap, zero, pixels - gap);
      gap = pixels + out.width * output.step;
    }
    std::memset(gap, zero, image + (lines.end * output.line_step - left) - gap);
  }

  void quantize(const std::byte* from, Index pixels, kernels::RowScale scale, std::byte* to) const {
    const Storage storage = output.format.storage;
    convert_.encode(reinterpret_cast<const float*>(from), 1 / scale.scale, {-scale.zero, 255 - scale.zero},
                    stored_zero(scale, storage), true, pixels, in.channels, storage, to, output.step);
  }

  // Each stage covers a few rows before the next begins, so that the rows hide one another's latency.
  void quantize_rows(const std::byte* from, Index rows, std::byte* to) const {
    kernels::Bounds bounds[kRowsAtOnce];
    kernels::RowScale scales[kRowsAtOnce];
    for (Index row = 0; row < rows; ++row)
      bounds[row] = convert_.bounds_of(reinterpret_cast<const float*>(from + row * input.step), in.channels);
    for (Index row = 0; row < rows; ++row) scales[row] = dynamic_scale(bounds[row], to_.asymmetric);
    for (Index row = 0; row < rows; ++row, from += input.step, to += output.step) {
      quantize(from, 1, scales[row], to);
      std::memcpy(to + row_scale_offset(in.channels, output.format.storage), &scales[row], sizeof scales[row]);
    }
  }

  void round_rows(const std::byte* from, Index rows, std::byte* to) const {
    float steps[kRoundedAtOnce];
    convert_.round_by_length(reinterpret_cast<const float*>(from), input.step, rows, in.channels,
                             reinterpret_cast<int16_t*>(to), output.step, steps);
    for (Index row = 0; row < rows; ++row, to += output.step) {
      const kernels::RowScale scale{steps[row], 0};
      std::memcpy(to + row_scale_offset(in.channels, Storage::i16), &scale, sizeof scale);
    }
  }

  void convert(const LayerCall& call, const std::byte* from, Index pixels, std::byte* to) const {
    if (to_.dynamic == Dynamic::no) {
      convert_.restore(from, input.step, input.format.storage, output.format.zero - input.format.zero, pixels,
                       in.channels, output.format.storage, to, output.step);
    } else if (to_.dynamic == Dynamic::per_image) {
      quantize(from, pixels, call.image_scale, to);
    } else if (to_.by_length) {
      for (Index row = 0; row < pixels; row += kRoundedAtOnce)
        round_rows(from + row * input.step, std::min(kRoundedAtOnce, pixels - row), to + row * output.step);
    } else {
      for (Index row = 0; row < pixels; row += kRowsAtOnce)
        quantize_rows(from + row * input.step, std::min(kRowsAtOnce, pixels - row), to + row * output.step);
    }
  }

  const kernels::ConvertKernels& convert_;
  Demand to_;
};

class ChannelRepeater : public Layer {
 public:
  ChannelRepeater(const kernels::Table& kernels, const Convolution& conv, Format format)
      : movement_(*kernels.movement) {
    in = conv.in;
    out = {in.height, in.width, conv.out.channels};
    demand.format = own_format = format;
    needs_own_format = true;
    cycles = out.pixels() * out.channels / 4;
  }

  void run(const LayerCall& call) const override {
    const Range part = part_of(call.lines.size() * out.width, call.part, call.parts);
    const Index first = call.lines.begin * out.width + part.begin, times = out.channels / in.channels;
    const Index size = size_of(own_format.storage);
    const Index run = input.step == size * in.channels && output.step == size * out.channels ? part.size() : 1;
    // A few copies are a transpose of as many planes, which all lie in one place.
    const kernels::CopyKernel repeat = times <= 4 ? movement_.transpose : movement_.fill;
    const kernels::CopyBlock block = {run * in.channels, times, size, size, 0, size * times, size};
    for (Index pixel = first; pixel < first + part.size(); pixel += run)
      repeat(block, call.in + pixel * input.step, call.out + pixel * output.step);
  }

 private:
  const kernels::MovementKernels& movement_;
};

}  // namespace

kernels::RowScale dynamic_scale(kernels::Bounds bounds, bool asymmetric) {
  const double scale =
      asymmetric ? (static_cast<double>(bounds.max) - bounds.min) / 255 : std::max(-bounds.min, bounds.max) / 127;
  if (!std::isnormal(static_cast<float>(scale))) return {std::isinf(scale) ? static_cast<float>(scale) : 1, 128};
  // LiteRT rounds the zero point as an int8, with ties away from 0.
  const double zero = asymmetric ? std::round(-128 - bounds.min / scale) : 0;
  return {static_cast<float>(scale), static_cast<float>(std::clamp(zero + 128, 0.0, 255.0))};
}

LayerPtr make_staging_layer(const kernels::Table& kernels, const Extent& extent, Format from, const Demand& to) {
  return std::make_unique<StagingLayer>(kernels, extent, from, to);
}

LayerPtr make_channel_repeater(const kernels::Table& kernels, const Convolution& conv, Format format) {
  return std::make_unique<ChannelRepeater>(kernels, conv, format);
}

}  // namespace slipstream::cpu
