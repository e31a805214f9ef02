#include "backends/cpu/conv/products.h"

#include <algorithm>

namespace slipstream::cpu {
namespace {

Index floor_div(Index value, Index divisor) { return (value >= 0 ? value : value - divisor + 1) / divisor; }

// `count` positions from output `first` on.
ProductAxis forward_axis(const Slide& slide, Index first, Index count, Index merged) {
  return {.count = count,
          .in_first = first * slide.stride - slide.before,
          .in_step = merged * slide.stride,
          .taps = slide.size + (merged - 1) * slide.stride,
          .dilation = slide.dilation,
          .out_first = first,
          .out_step = merged,
          .merged = merged,
          .filter_first = 0,
          .filter_per_tap = 1,
          .filter_per_output = -slide.stride};
}

// Leaves out the taps that meet only padding, as where a window is larger than the image.
ProductAxis without_idle_taps(ProductAxis axis, Index inputs) {
  const Index last_start = axis.in_first + (axis.count - 1) * axis.in_step;
  const Index first = ceil_div(std::max<Index>(0, -last_start), axis.dilation);
  const Index end = std::min(axis.taps, ceil_div(std::max<Index>(0, inputs - axis.in_first), axis.dilation));
  if (first >= end) return axis;
  axis.taps = end - first;
  axis.in_first += first * axis.dilation;
  axis.filter_first += first * axis.filter_per_tap;
  return axis;
}

// Output o takes input i through the filter's tap o + before - i x stride.
ProductAxis backward_axis(const Slide& slide, Index first, Index count, Index merged) {
  const Index lowest = floor_div(first + slide.before - slide.size, slide.stride) + 1;
  const Index highest = floor_div(first + merged - 1 + slide.before, slide.stride);
  const Index in_first = std::min(lowest, highest);  // A phase that no tap reaches reads one input with weight zero.
  return {.count = count,
          .in_first = in_first,
          .in_step = ceil_div(merged, slide.stride),
          .taps = highest - in_first + 1,
          .dilation = 1,
          .out_first = first,
          .out_step = round_up(merged, slide.stride),
          .merged = merged,
          .filter_first = first + slide.before - in_first * slide.stride,
          .filter_per_tap = -slide.stride,
          .filter_per_output = 1};
}

// Whole positions of `merged` outputs, and then one for the outputs that are left.
template <class MakeAxis>
std::vector<ProductAxis> merged_axes(MakeAxis make, const Slide& slide, Index outputs, Index merged) {
  std::vector<ProductAxis> axes;
  if (outputs >= merged) axes.push_back(make(slide, 0, outputs / merged, merged));
  if (outputs % merged != 0) axes.push_back(make(slide, outputs - outputs % merged, 1, outputs % merged));
  return axes;
}

std::vector<ProductAxis> phases(const Slide& slide, Index outputs) {
  std::vector<ProductAxis> axes;
  for (Index phase = 0; phase < std::min(slide.stride, outputs); ++phase) {
    axes.push_back(backward_axis(slide, phase, ceil_div(outputs - phase, slide.stride), 1));
  }
  return axes;
}

Index most_merged(const Convolution& conv, Index panel_columns) { return 2 * panel_columns / conv.out.channels; }

}  // namespace

// A narrow panel reuses its activations less, which costs about half a vector.
double line_cost(const Convolution& conv, const ProductAxis& x, Index lanes, Index panel_columns) {
  const Index used = x.merged * conv.group_outputs(), columns = round_up(used, lanes);
  const double vectors =
      static_cast<double>(columns) / static_cast<double>(lanes) + (columns % panel_columns != 0 ? 0.5 : 0);
  // At 512 bits, the steps of very few columns lie side by side (kernels/isa/paired_steps.h). They then wait for loads,
  // and must be added up.
  auto steps = static_cast<double>(x.taps * conv.group_inputs());
  if (lanes == 16 && 2 * used <= lanes && conv.numerics == Numerics::real && conv.groups == 1)
    steps = std::min(steps, steps * (4 * used <= lanes ? 0.45 : 0.65) + 5);
  // Only AVX-512 stores part of a vector at little cost, though it takes longer to narrow few sums than to make them.
  const double masked_store = conv.numerics == Numerics::real ? 2 : 8;
  const double partial_store = columns == used ? 0 : (lanes == 16 ? masked_store : 24);
  return static_cast<double>(x.count) * (vectors * (steps + 4) + partial_store);
}

std::vector<Product> split_into_products(const Convolution& conv, Index lanes, Index panel_columns, bool may_merge) {
  const auto cost = [&](const std::vector<ProductAxis>& axes) {
    double total = 0;
    for (const ProductAxis& axis : axes) total += line_cost(conv, axis, lanes, panel_columns);
    return total;
  };
  std::vector<ProductAxis> across =
      conv.transposed ? phases(conv.x, conv.out.width) : std::vector{forward_axis(conv.x, 0, conv.out.width, 1)};
  const double plain_cost = cost(across);
  const auto consider = [&](std::vector<ProductAxis> axes) {
    if (cost(axes) < std::min(cost(across), 0.9 * plain_cost)) across = std::move(axes);
  };
  if (may_merge && conv.groups == 1 && conv.x.dilation == 1) {
    const Index unit = conv.transposed ? conv.x.stride : 1;
    for (Index merged = unit; merged == unit || merged <= most_merged(conv, panel_columns); merged += unit) {
      consider(merged_axes(conv.transposed ? backward_axis : forward_axis, conv.x, conv.out.width, merged));
    }
  }

  std::vector<Product> products;
  for (const ProductAxis& y :
       conv.transposed ? phases(conv.y, conv.out.height) : std::vector{forward_axis(conv.y, 0, conv.out.height, 1)}) {
    for (const ProductAxis& x : across) {
      for (Index group = 0; group < conv.groups; ++group) {
        products.push_back({without_idle_taps(y, conv.in.height), without_idle_taps(x, conv.in.width), group});
      }
    }
  }
  return products;
}

double share_after_merging(const Convolution& conv, Index lanes) {
  const Index merged = std::min(lanes / conv.out.channels, conv.out.width);
  if (merged < 2 || conv.groups > 1 || conv.transposed || conv.x.dilation > 1) return 1;
  return static_cast<double>(conv.x.size + (merged - 1) * conv.x.stride) / static_cast<double>(conv.x.size * merged);
}

Index most_taps_across(const Convolution& conv, Index panel_columns) {
  const Index merged = std::max<Index>(1, std::min(most_merged(conv, panel_columns), conv.out.width));
  return conv.x.size + (merged - 1) * conv.x.stride;
}

}  // namespace slipstream::cpu
