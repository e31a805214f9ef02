// Float convolutions that end in a few channels: a mask, a depth map, a waveform.
#include "backends/cpu/conv/layers.h"
#include "base/cpu.h"
#include "base/error.h"
#include "kernels/narrow.h"

namespace slipstream::cpu {
namespace {

// How many taps of a row of the window lie in one piece.
Index joined_taps(const Slide& x) { return x.dilation == 1 ? x.size : 1; }

// The lines of a pointwise layer follow each other without a gap, and count as one.
Index line_length(const Convolution& conv) { return conv.is_pointwise() ? conv.out.pixels() : conv.out.width; }
bool has_short_lines(const Convolution& conv, Index lanes) { return line_length(conv) < 2 * lanes; }

// A row of the window is read in runs. Where they are single pixels, the kernel slides over them.
struct Reading {
  const kernels::Table& table;
  Index joined, sliding;  // So many taps make a run, and so many runs share their loads.
};

Reading reading_for(const Builder& builder, const Convolution& conv) {
  const kernels::Table& table = builder.kernels_for(conv.in.channels);
  const bool can_slide = conv.x.size >= 3 && conv.x.stride == 1 && conv.x.dilation == 1;
  // Only AVX-512 loads part of a vector at little cost, and four sums would wait for each other.
  const bool gains =
      table.lanes == 16 || (table.lanes == 8 && 5 * conv.in.channels >= 4 * round_up(conv.in.channels, 8));
  if (can_slide && gains && !has_short_lines(conv, table.lanes)) return {table, 1, conv.x.size};
  // Windows start anywhere, so each load of 512 bits would span two cache lines, for a single product.
  return {builder.narrower_kernels(), joined_taps(conv.x), 1};
}

class NarrowLayer : public Layer {
 public:
  NarrowLayer(const Builder& builder, const Convolution& conv, Finishing finishing)
      : reading_(reading_for(builder, conv)),
        kernels_(*reading_.table.narrow),
        lanes_(reading_.table.lanes),
        dots_(has_short_lines(conv, lanes_) ? kernels_.long_dots : kernels_.dots),
        line_length_(line_length(conv)),
        y_(conv.y),
        x_(conv.x),
        finishing_(std::move(finishing)),
        initial_(finishing_.initial_floats()) {
    in = conv.in;
    out = conv.out;
    finishing_.repeat(kernels::kDenseVectors * lanes_);
    pack_weights(builder.graph[conv.filter].constant->as<float>(), conv);
    demand.zeros = conv.margins();
    needs_dense_output = true;
    name = text(conv.is_matrix ? "gemm" : text("conv ", y_.size, 'x', x_.size), " narrow", finishing_.name);
    band_lines = conv.is_pointwise() ? ceil_div(4 * lanes_, out.width) + 1 : 2 * y_.span();
    macs = conv.macs();
    cycles = macs / lanes_ + 3 * out.pixels() * out.channels;
    weight_bytes = 4 * std::ssize(weights_);
    // So many windows stay in the first-level cache from one channel to the next.
    const Index in_cache = cache_sizes().level1 / 2 / (4 * y_.size * x_.stride * in.channels);
    most_pixels_ = out.channels > 1 ? std::clamp(in_cache / lanes_ * lanes_, lanes_, kMostPixels) : kMostPixels;
    scratch_bytes = 4 * (most_pixels_ + lanes_) * out.channels;
  }

  Range input_lines(Range lines) const override { return y_.covered_by(lines); }

  void prepare() override {
    for (Index row = 0; row < y_.size; ++row) {
      for (Index tap = 0; tap < x_.size; tap += reading_.joined * reading_.sliding) {
        segments_.push_back(row * y_.dilation * input.line_step + tap * x_.dilation * input.step);
      }
    }
  }

  void run(const LayerCall& call) const override {
    const Range all = part_of(call.lines.size() * out.width, call.part, call.parts);
    const kernels::Epilogue epilogue = finishing_.epilogue(output.format);
    const kernels::Walk residual = finishing_.residual(call, out);
    auto* const sums = reinterpret_cast<float*>(call.scratch);
    for (Index first = all.begin, count = 0; first < all.end; first += count) {
      const Index y = call.lines.begin + first / out.width, x = first % out.width;
      count = std::min(line_length_ - x, all.end - first);
      if (count >= most_pixels_ + lanes_) count = most_pixels_;  // Fewer than a vector of pixels would go one by one.
      const std::byte* window =
          call.in + (y * y_.stride - y_.before) * input.line_step + (x * x_.stride - x_.before) * input.step;
      for (Index channel = 0; channel < out.channels; ++channel) {
        dots_({.pixels = count,
               .step = x_.stride * input.step,
               .segments = segments_.data(),
               .segment_count = std::ssize(segments_),
               .length = reading_.joined * in.channels,
               .taps = reading_.sliding,
               .weights = weights_.data() + channel * std::ssize(weights_) / out.channels,
               .initial = initial_[channel],
               .y_step = out.channels},
              window, sums + channel);
      }
      kernels_.finish(sums, count * out.channels, kernels::kDenseVectors * lanes_ * out.channels, epilogue,
                      residual.first + y * residual.line_step + x * residual.step,
                      call.out + y * output.line_step + x * output.step);
    }
  }

 private:
  static constexpr Index kMostPixels = 256;

  void pack_weights(const float* filter, const Convolution& conv) {
    const Index run = round_up(reading_.joined * in.channels, lanes_), together = reading_.joined * reading_.sliding;
    const Index taps = y_.size * x_.size;
    weights_.resize(out.channels * taps / reading_.joined * run);
    for (Index number = 0; number < out.channels * taps; ++number) {
      const Index tap = number % taps;
      const float* from = filter + number / taps * conv.strides.output + tap / x_.size * conv.strides.y +
                          tap % x_.size * conv.strides.x;
      float* to = &weights_[number / together * reading_.sliding * run + number % reading_.sliding * lanes_];
      for (Index i = 0, place = number % reading_.joined * in.channels; i < in.channels; ++i, ++place)
        to[(place - place % lanes_) * reading_.sliding + place % lanes_] = from[i];
    }
  }

  Reading reading_;
  const kernels::NarrowKernels& kernels_;
  Index lanes_;
  decltype(kernels_.dots) dots_;
  Index line_length_, most_pixels_;
  Slide y_, x_;
  Finishing finishing_;
  std::vector<float> initial_;
  std::vector<float> weights_;  // For each output, as in WindowDots.
  std::vector<Index> segments_;
};

}  // namespace

bool suits_narrow_layer(const Builder& builder, const Convolution& conv, const Finishing& finishing) {
  const Index lanes = builder.narrower_kernels().lanes;
  // Under a long window, a matrix product over several neighbouring pixels wastes little, and reuses what it loads.
  constexpr Index kMostTapsOfAllChannels = 16;
  // It also beats dot products of little more than a vector, if there are several outputs to fill its lanes.
  const Index least_halves = conv.x.size > 1 && conv.out.channels > 2 ? 3 : 1;
  const bool has_long_windows = joined_taps(conv.x) * conv.in.channels >= 16 * lanes;
  return conv.numerics == Numerics::real && conv.groups == 1 && !conv.transposed && 2 * conv.out.channels < lanes &&
         conv.x.size * conv.out.channels <= kMostTapsOfAllChannels &&
         2 * joined_taps(conv.x) * conv.in.channels >= least_halves * lanes && conv.strides.input == 1 &&
         (!has_short_lines(conv, lanes) || has_long_windows) && finishing.has_dense_residual();
}

LayerPtr make_narrow_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  return std::make_unique<NarrowLayer>(builder, conv, std::move(finishing));
}

}  // namespace slipstream::cpu
