// The kinds of layer, one source file each.
#pragma once

#include "backends/cpu/conv/finishing.h"
#include "backends/cpu/elementwise/expression.h"

namespace slipstream::cpu {

LayerPtr make_gemm_layer(const Builder& builder, const Convolution& conv, Finishing finishing);

// For groups so small that several fill a vector.
bool suits_grouped_layer(const Builder& builder, const Convolution& conv);
LayerPtr make_grouped_layer(const Builder& builder, const Convolution& conv, Finishing finishing);

// Whether Winograd's algorithm applies, is exact for integers, and is expected to be faster.
bool suits_winograd(const Builder& builder, const Convolution& conv, const Finishing& finishing);
LayerPtr make_winograd_layer(const Builder& builder, const Convolution& conv, Finishing finishing);

// The same along lines only, in float, for other windows than 3x3 and for small images.
bool suits_line_winograd(const Builder& builder, const Convolution& conv, const Finishing& finishing);
// For a core that starts two vector multiplications in each.
double line_winograd_cycles(const Builder& builder, const Convolution& conv);
LayerPtr make_line_winograd_layer(const Builder& builder, const Convolution& conv, Finishing finishing);

// For pointwise float layers whose weights are mostly zero.
bool suits_sparse_layer(const Builder& builder, const Convolution& conv);
LayerPtr make_sparse_layer(const Builder& builder, const Convolution& conv, Finishing finishing);

// For float outputs too few to fill half a vector.
bool suits_narrow_layer(const Builder& builder, const Convolution& conv, const Finishing& finishing);
LayerPtr make_narrow_layer(const Builder& builder, const Convolution& conv, Finishing finishing);

// For float transposed convolutions with few outputs. The second layer follows the first.
bool suits_spreading(const Builder& builder, const Convolution& conv, const Finishing& finishing);
LayerPtr make_tap_product_layer(const Builder& builder, const Convolution& conv);
LayerPtr make_spread_layer(const Builder& builder, const Convolution& conv, Finishing finishing);

// The first makes as many channels as the output has, for a depth multiplier.
LayerPtr make_channel_repeater(const kernels::Table& kernels, const Convolution& conv, Format format);
LayerPtr make_depthwise_layer(const Builder& builder, const Convolution& conv, Finishing finishing);

// For depthwise layers that make a single pixel.
bool suits_pixel_layer(const Convolution& conv);
LayerPtr make_pixel_layer(const Builder& builder, const Convolution& conv, Finishing finishing);

// For 8-bit depthwise layers where the processor has byte dot products.
bool suits_byte_depthwise(const Builder& builder, const Convolution& conv);
LayerPtr make_byte_depthwise_layer(const Builder& builder, const Convolution& conv, Finishing finishing);

// Likewise, and faster, for 3x3 and 5x5 windows.
bool suits_byte_slabs(const Builder& builder, const Convolution& conv);
LayerPtr make_byte_slab_layer(const Builder& builder, const Convolution& conv, Finishing finishing);

// Likewise, and slower, for any window.
bool suits_byte_window(const Builder& builder, const Convolution& conv);
LayerPtr make_byte_window_layer(const Builder& builder, const Convolution& conv, Finishing finishing);

// Likewise, for one row of bytes that are often zero.
bool suits_byte_row(const Builder& builder, const Convolution& conv);
LayerPtr make_byte_row_layer(const Builder& builder, const Convolution& conv, Finishing finishing);

// For Rounding::fixed_point, a layer leaves its sums as floats, raised by the power of two of any factor above 1. The
// rescaling layer after it requantises them.
void leave_sums_for_rescaling(const Graph& graph, const Convolution& conv, Finishing& finishing);
LayerPtr make_rescaling_layer(const Builder& builder, const Convolution& conv);

Geometry pool_geometry(const Dims& input, const Dims& output, const ops::Window& window);
LayerPtr make_pool_layer(const Builder& builder, const Node& node, const Geometry& geometry, Finishing finishing);

// Whether an expression layer after an image of this shape can read the tensor.
bool is_side_operand(const Tensor& operand, const Tensor& image, Index batch, Index channels);
LayerPtr make_expression_layer(const Builder& builder, Expression expression, TensorId source, Index batch,
                               const Extent& extent, ChainMembers& members);

// Converts an image to what a layer demands, and surrounds it with zeros.
LayerPtr make_staging_layer(const kernels::Table& kernels, const Extent& extent, Format from, const Demand& to);

// LiteRT's choice of scale and zero point for values within these bounds. The zero is that of uint8.
kernels::RowScale dynamic_scale(kernels::Bounds bounds, bool asymmetric);

}  // namespace slipstream::cpu
