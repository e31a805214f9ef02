// Pooling and resizing. Input and output share their quantisation, so these work on the stored numbers.
#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/reference/kernel.h"
#include "backends/reference/sliding.h"

namespace slipstream::reference {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Integers are rounded to nearest, ties away from zero.
void write_rounded(const Array& y, Reals values, ops::Clamp bounds) {
  if (is_quantized(y)) {
    const auto stored = [&](float bound) {
      return std::round(bound / y.quantization.scale) + static_cast<float>(y.quantization.zero_point);
    };
    bounds = {stored(bounds.min), stored(bounds.max)};
  }
  const bool rounds = !is_floating(y.type);
  for (double& value : values) value = clamp(rounds ? std::round(value) : value, bounds);
  write_stored(y, values);
}

bool beats(double value, double best) { return value > best || std::isnan(value); }

void run(const ops::Pool& op, const Operands& o) {
  const Reals x = read_stored(o.in());
  const Index channels = o.in().shape.back();
  Sliding sliding(op.window, o.in().shape, o.out().shape);
  Reals y(o.out().count(), op.kind == ops::Pool::max ? -kInfinity : 0);
  for (Index place = 0; place < sliding.places(); ++place) {
    const std::vector<Sliding::Tap>& taps = sliding.taps(place);
    for (Index c = 0; c < channels; ++c) {
      double& result = y[place * channels + c];
      for (const Sliding::Tap& tap : taps) {
        const double value = x[tap.pixel * channels + c];
        if (op.kind == ops::Pool::max && beats(value, result)) result = value;
        if (op.kind == ops::Pool::average) result += value;
        if (op.kind == ops::Pool::l2) result += value * value;
      }
      if (op.kind != ops::Pool::max) result /= static_cast<double>(taps.size());
      if (op.kind == ops::Pool::l2) result = std::sqrt(result);
    }
  }
  write_rounded(o.out(), std::move(y), op.activation);
}

void run(const ops::MaxPoolWithArgmax& op, const Operands& o) {
  const Reals x = read_stored(o.in());
  const Index channels = o.in().shape.back();
  Sliding sliding(op.window, o.in().shape, o.out().shape);
  Reals y(o.out().count(), -kInfinity);
  Integers positions(y.size());
  for (Index place = 0; place < sliding.places(); ++place) {
    for (const auto [pixel, tap] : sliding.taps(place)) {
      for (Index c = 0; c < channels; ++c) {
        if (!beats(x[pixel * channels + c], y[place * channels + c])) continue;
        y[place * channels + c] = x[pixel * channels + c];
        positions[place * channels + c] = tap;
      }
    }
  }
  write_rounded(o.out(0), std::move(y), op.activation);
  write_integers(o.out(1), positions);
}

void run(const ops::MaxUnpool& op, const Operands& o) {
  const Reals x = read_stored(o.in(0)), positions = read_stored(o.in(1));
  const Index channels = o.in().shape.back();
  Sliding sliding(op.window, o.out().shape, o.in().shape);
  Reals y(o.out().count());
  for (Index place = 0; place < sliding.places(); ++place) {
    const std::vector<Sliding::Tap>& taps = sliding.taps(place);
    for (Index c = 0; c < channels; ++c) {
      const double position = positions[place * channels + c];
      require(position >= 0 && position < static_cast<double>(taps.size()), "position ", position,
              " is outside the window");
      y[taps[static_cast<size_t>(position)].pixel * channels + c] = x[place * channels + c];
    }
  }
  write_stored(o.out(), y);
}

// Where an output pixel lies between two input pixels, along one axis.
struct Sample {
  Index low, high;
  double weight_of_high;
};

// Positions are computed in float, as in LiteRT, since the nearest pixel depends on their rounding.
Sample sample(const ops::Resize& op, Index position, Index from, Index to) {
  const Index ends = op.align_corners && to > 1 ? 1 : 0;
  const float scale = static_cast<float>(from - ends) / static_cast<float>(to - ends);
  const float shift = op.half_pixel_centers ? 0.5F : 0;
  const float place = (static_cast<float>(position) + shift) * scale;
  const auto inside = [&](float pixel) { return std::clamp<Index>(static_cast<Index>(pixel), 0, from - 1); };
  if (op.kind == ops::Resize::nearest) {
    const Index nearest = inside(op.align_corners ? std::round(place) : std::floor(place));
    return {nearest, nearest, 0};
  }
  const float low = std::floor(place - shift);
  return {inside(low), inside(std::ceil(place - shift)), place - shift - low};
}

double blend(double low, double high, const Sample& sample) {
  if (sample.low == sample.high) return low;
  return low * (1 - sample.weight_of_high) + high * sample.weight_of_high;
}

void run(const ops::Resize& op, const Operands& o) {
  const Reals x = read_stored(o.in());
  const Dims &from = o.in().shape, &to = o.out().shape;
  const Index channels = to[3];
  Reals y(o.out().count());
  for (Index pixel = 0; pixel < elements(to, 0, 3); ++pixel) {
    const Index image = pixel / to[2] / to[1];
    const Sample row = sample(op, pixel / to[2] % to[1], from[1], to[1]);
    const Sample column = sample(op, pixel % to[2], from[2], to[2]);
    const double* upper = &x[(image * from[1] + row.low) * from[2] * channels];
    const double* lower = &x[(image * from[1] + row.high) * from[2] * channels];
    for (Index c = 0; c < channels; ++c) {
      const Index left = column.low * channels + c, right = column.high * channels + c;
      y[pixel * channels + c] =
          blend(blend(upper[left], upper[right], column), blend(lower[left], lower[right], column), row);
    }
  }
  write_rounded(o.out(), std::move(y), {});
}

constexpr Kernel kPoolingKernels[] = {
    kernel<ops::Pool, run>("pool"),
    kernel<ops::MaxPoolWithArgmax, run>("max_pool_with_argmax"),
    kernel<ops::MaxUnpool, run>("max_unpool"),
    kernel<ops::Resize, run>("resize"),
};

}  // namespace

std::span<const Kernel> pooling_kernels() { return kPoolingKernels; }

}  // namespace slipstream::reference
