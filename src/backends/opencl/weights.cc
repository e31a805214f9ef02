#include "backends/opencl/weights.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/opencl/copy.h"
#include "backends/opencl/records.h"
#include "base/error.h"

namespace slipstream::opencl {
namespace {

using enum WeightView::Axis;

Dims padded_extents(const WeightView& view) {
  Dims padded = view.extents;
  padded[depth] = round_up(padded[depth], 4);
  padded[column] = round_up(padded[column], 4);
  return padded;
}

// Writes each element, passed through `convert`, to its place. `interleaved` is the layout of integer products.
template <class T, class Convert>
void scatter(const WeightView& view, const void* source, bool interleaved, Convert convert, T* out) {
  const Dims &extents = view.extents, &strides = view.strides, padded = padded_extents(view);
  const Index columns = extents[column], column_stride = strides[column], step = interleaved ? 4 : 1;
  for (Index plane = 0; plane < view.matrices() * view.taps(); ++plane) {
    const T* from = static_cast<const T*>(source) + view.first;
    for (Index axis = tap_x, rest = plane; axis >= 0; rest /= extents[axis--])
      from += rest % extents[axis] * strides[axis];
    for (Index k = 0; k < extents[depth]; ++k) {
      const T* row = from + k * strides[depth];
      T* to = out + (plane * padded[depth] + k - k % step) * padded[column] + k % step;
      for (Index n = 0; n < columns; ++n) to[n * step] = convert(row[n * column_stride]);
    }
  }
}

struct UploadedWeights {
  Memory memory;
  std::vector<int32_t> sums;
};

UploadedWeights upload_weights(const Device& device, const WeightView& view, Storage storage, bool is_integer) {
  const Dims padded = padded_extents(view);
  const Index count = elements(padded), bytes = count * width_of(storage);
  Buffer spare;
  const void* source = elements_as(view.tensor, storage, spare);
  const Buffer packed = Buffer::zeroed(bytes);
  const auto same = [](auto value) { return value; };
  if (storage == F32) {
    scatter(view, source, false, same, packed.as<float>());
  } else if (storage == F16) {
    scatter(view, source, false, same, packed.as<uint16_t>());
  } else {
    const uint8_t flip = view.tensor.type == DType::u8 ? 0x80 : 0;
    scatter(
        view, source, is_integer, [flip](uint8_t value) -> uint8_t { return value ^ flip; }, packed.as<uint8_t>());
  }
  UploadedWeights uploaded{device.upload(packed.data(), bytes), {}};
  if (!is_integer) return uploaded;

  const Index columns = padded[column], rows = view.taps() * padded[depth] / 4;
  uploaded.sums.resize(view.matrices() * columns);
  const int8_t* quad = packed.as<int8_t>();
  for (Index row = 0; row < view.matrices() * rows; ++row) {
    auto* sums = reinterpret_cast<uint32_t*>(&uploaded.sums[row / rows * columns]);
    for (Index n = 0; n < columns; ++n, quad += 4) sums[n] += quad[0] + quad[1] + quad[2] + quad[3];
  }
  return uploaded;
}

Operand pack_on_device(Builder& builder, const WeightView& view, bool is_integer) {
  const Dims padded = padded_extents(view), dense = dense_strides(padded);
  bool is_dense = padded == view.extents && view.first == 0;
  for (int axis = 0; axis < padded.size(); ++axis) is_dense &= padded[axis] == 1 || view.strides[axis] == dense[axis];
  Operand packed = view.computed;
  if (!is_dense) {
    std::vector<CopyAxis> axes = strided_axes(view.extents, view.strides);
    for (const int axis : {depth, column})
      axes[axis] = padded_axis(view.extents[axis], padded[axis], view.strides[axis]);
    packed = rearranged(builder, packed, std::move(axes), view.first);
  }
  if (!is_integer) return packed;
  const Index columns = padded[column];
  return rearranged(builder, packed, {{elements(padded) / columns / 4, 4 * columns}, {columns, 1}, {4, columns}});
}

uint64_t fingerprint_of_scales(const Quantization& quantization) {
  return quantization.varying ? checksum(quantization.varying->bytes()) : 0;
}

}  // namespace

Storage weight_storage(const Builder& builder, const Tensor& weights) {
  const VaryingScales* varying = weights.quantization.varying.get();
  if (weights.type != DType::f32 && (varying == nullptr || varying->block_size == 0)) return I8;
  return builder.target.halves || weights.constant->stored().type == DType::f16 ? F16 : F32;
}

PackedWeights pack_weights(Builder& builder, const WeightView& view, bool is_integer) {
  const Tensor& tensor = view.tensor;
  if (!tensor.constant) return {pack_on_device(builder, view, is_integer), {}};
  const Index count = elements(padded_extents(view));
  require(count <= kMostElements, "weights of ", count, " elements are too large for its kernels");
  const Storage storage = weight_storage(builder, tensor);
  const std::string layout =
      text("opencl ", is_integer ? "quads of " : "rows of ", tensor.type, " as ", int{storage}, view.extents,
           view.strides, view.first, ' ', storage == I8 ? 0 : fingerprint_of_scales(tensor.quantization));
  const auto uploaded = builder.weights.get<UploadedWeights>(
      tensor.constant, layout, [&] { return upload_weights(builder.target.device, view, storage, is_integer); });
  return {{builder.adopt(uploaded->memory, count * width_of(storage)), storage}, uploaded->sums};
}

Requantization::Requantization(const Builder& builder, const Node& node)
    : x_(builder.graph.input(node)),
      w_(builder.graph.input(node, 1)),
      y_(builder.graph.output(node)),
      is_fixed_point_(builder.target.rounding == Rounding::fixed_point) {
  if (node.has_input(2)) biases_ = builder.graph.input(node, 2).constant->integers();
}

void Requantization::append(Index first_channel, Index count, const int32_t* offsets) {
  const size_t start = table_.size();
  table_.resize(start + 3 * round_up(count, 4));
  for (Index i = 0; i < count; ++i) {
    const Index channel = first_channel + i;
    int32_t* entry = &table_[start + i / 4 * 12 + i % 4];
    entry[0] = static_cast<int32_t>((biases_.empty() ? 0 : biases_[channel]) + (offsets != nullptr ? offsets[i] : 0));
    if (is_fixed_point_) {
      const Multiplier multiplier = multiplier_of(fixed_point_factor(x_, w_, y_, channel));
      entry[4] = multiplier.mantissa;
      entry[8] = multiplier.exponent;
    } else {
      // Finite, so that a sum of 0 stays 0.
      const double factor = double{scale_of(x_)} * w_.quantization.scale_at(channel) / scale_of(y_);
      entry[4] = std::bit_cast<int32_t>(static_cast<float>(std::min(factor, 0x1p64)));
    }
  }
}

}  // namespace slipstream::opencl
