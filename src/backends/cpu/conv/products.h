// Takes a convolution apart into matrix products.
#pragma once

#include <vector>

#include "backends/cpu/conv/convolution.h"

namespace slipstream::cpu {

// One axis of a product. Position i reads `taps` inputs, `dilation` apart, from in_first + i x in_step, and makes
// `merged` neighbouring outputs from out_first + i x out_step.
struct ProductAxis {
  Index count;
  Index in_first, in_step, taps, dilation;
  Index out_first, out_step, merged;
  // Output m of a position meets the filter's tap `filter_first` + t x `filter_per_tap` + m x `filter_per_output` at
  // its input t, if the filter has such a tap.
  Index filter_first, filter_per_tap, filter_per_output;

  Index filter_tap(Index tap, Index output) const {
    return filter_first + tap * filter_per_tap + output * filter_per_output;
  }
  Range inputs_of(Range positions) const {
    return {in_first + positions.begin * in_step, in_first + (positions.end - 1) * in_step + (taps - 1) * dilation + 1};
  }
  // The positions that start within these outputs.
  Range positions_in(Range outputs) const {
    const auto first_from = [&](Index output) {
      const Index distance = std::max<Index>(0, output - out_first);
      return std::min(count, out_step == 1 ? distance : ceil_div(distance, out_step));
    };
    return {first_from(outputs.begin), first_from(outputs.end)};
  }
};

struct Product {
  ProductAxis y, x;
  Index group;
};

// In vector multiplications, for one line of output and one row of taps.
double line_cost(const Convolution& conv, const ProductAxis& x, Index lanes, Index panel_columns);

// A plain convolution is one product, a grouped one has one per group, and a transposed one has one per phase of its
// stride, so that it multiplies no zeros.
//
// With `may_merge`, a layer with too few outputs to fill the vectors computes several neighbouring pixels as one wide
// pixel, from a window that covers them all. The weights that a pixel does not use are zero.
std::vector<Product> split_into_products(const Convolution& conv, Index lanes, Index panel_columns, bool may_merge);

// No product of that split has more taps along x.
Index most_taps_across(const Convolution& conv, Index panel_columns);

// What is left of the work, when a vector's lanes are filled with neighbouring pixels.
double share_after_merging(const Convolution& conv, Index lanes);

}  // namespace slipstream::cpu
