#include "backends/cpu/conv/byte_taps.h"

namespace slipstream::cpu {

int8_t* allocate_zeroed(const Builder& builder, ByteTaps& packed) {
  packed.memory = builder.weights.allocate(packed.bytes);
  auto* first = reinterpret_cast<int8_t*>(packed.memory.get());
  std::fill_n(first, packed.bytes, 0);
  return first;
}

bool has_byte_taps(const Builder& builder, const Convolution& conv) {
  return conv.numerics == Numerics::bytes && is_quantized_byte(builder.graph[conv.filter]);
}

std::vector<int16_t> centred_taps(const Tensor& filter, const Convolution& conv) {
  const Index channels = conv.out.channels;
  std::vector<int16_t> taps(filter.count());
  const auto read = [&](const auto* stored) {
    for (Index channel = 0; channel < channels; ++channel) {
      const int32_t zero = filter.quantization.zero_point_at(channel);
      for (Index y = 0, i = channel; y < conv.y.size; ++y) {
        for (Index x = 0; x < conv.x.size; ++x, i += channels) {
          taps[i] = static_cast<int16_t>(
              stored[channel * conv.strides.output + y * conv.strides.y + x * conv.strides.x] - zero);
        }
      }
    }
  };
  filter.type == DType::u8 ? read(filter.constant->as<uint8_t>()) : read(filter.constant->as<int8_t>());
  return taps;
}

std::vector<int32_t> sums_of_taps(const std::vector<int16_t>& taps, Index channels) {
  std::vector<int32_t> sums(channels);
  for (Index row = 0; row < std::ssize(taps); row += channels) {
    for (Index channel = 0; channel < channels; ++channel) sums[channel] += taps[row + channel];
  }
  return sums;
}

int most_parts(std::span<const int16_t> taps, Index channels, Range some) {
  int lowest = -1, highest = 0;
  for (Index row = 0; row < std::ssize(taps); row += channels) {
    const auto [low, high] = std::minmax_element(taps.begin() + row + some.begin, taps.begin() + row + some.end);
    lowest = std::min<int>(lowest, *low);
    highest = std::max<int>(highest, *high);
  }
  return std::max((127 - lowest) / 128, (highest + 126) / 127);
}

std::vector<kernels::SlabNumbers> slab_numbers(std::span<const kernels::ChannelSlab> slabs, Index lanes, Index pixels,
                                               std::span<const int32_t> initial, std::span<const float> scale) {
  std::vector<kernels::SlabNumbers> numbers(slabs.size());
  for (size_t i = 0; i < numbers.size(); ++i) {
    for_each_place(slabs[i], lanes, pixels, [&](Index channel, Index place) {
      numbers[i].initial[place] = initial[channel];
      numbers[i].scale[place] = scale.empty() ? 1 : scale[channel];
    });
  }
  return numbers;
}

}  // namespace slipstream::cpu
