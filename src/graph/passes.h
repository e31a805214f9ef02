// Rewrites of a specialised graph that any back end can use. Each keeps the results, every integer rounding included,
// takes time linear in the graph and drops the nodes that nothing reads any more.
#pragma once

#include <functional>
#include <string>

#include "graph/graph.h"

namespace slipstream {

// The passes below, in a useful order. Afterwards the graph has no Split, Unpack or Pack.
void simplify(Graph& graph);

namespace passes {

// A Split of channels, a convolution of each part and a Concat become one grouped convolution. Its weights are made
// anew for each plan: the converters that write this fix their shapes.
void join_groups(Graph& graph);

// Split and Unpack become Slices, and Pack a Concat, so that later rules need to know only those two. A Concat
// leaves any requantisation to Converts before it.
void lower_splits_and_packs(Graph& graph);

// A Select whose condition picks rows gets one that broadcasts as any operand does.
void align_conditions(Graph& graph);

// Elementwise operators read what a Broadcast enlarges, and one value in place of a constant that only repeats it.
// Their result is broadcast instead, if it is then too small. So a padding mask stays one row.
void delay_broadcasts(Graph& graph);

// Drops what changes nothing: an empty Pad, a whole Slice, x * 1...
void remove_identities(Graph& graph);

// Two Reshapes, Transposes, Slices, Pads or Concats in a row become one, and a Slice reads past a Concat.
void merge_movement(Graph& graph);

// Strided Slices that take every phase of a tensor and are joined again, as patches are merged, become one Transpose.
void fuse_patch_merging(Graph& graph);

// Two Tiles that repeat lines and then pixels, as Keras enlarges an image, become a Resize.
void fuse_upsampling(Graph& graph);

// Dequantise, move, quantise: moves the integers instead. The parts of a Concat are quantised before it, and the
// extremes of bytes are found before they are dequantised.
void move_integers(Graph& graph);

// SpaceToBatch, convolution, BatchToSpace: a dilated convolution.
void fuse_dilation(Graph& graph);

// A float sum over its number of terms, as JAX spells it, becomes a mean.
void fuse_means(Graph& graph);

// Layer and RMS normalisation over the last axis, however they are spelled, become Normalize.
void fuse_normalization(Graph& graph);

// exp(x - max x) / sum becomes Softmax, and so does Softmax(x - max x).
void fuse_softmax(Graph& graph);

// GELU's approximation by a hyperbolic tangent, spelled out, becomes one operator.
void fuse_gelu(Graph& graph);

// A float parametric or leaky ReLU, however it is spelled from rectifiers, magnitudes or maxima, becomes one operator.
void fuse_prelu(Graph& graph);

// MatMul, scale, mask, Softmax, MatMul: Attention. Returns whether it made any.
bool fuse_attention(Graph& graph);

// Moves Transposes and Reshapes later, until they cancel or a MatMul or Attention absorbs them. A channels-first
// export then runs channels-last, and nothing stands between a convolution and the elementwise nodes after it.
void defer_rearrangements(Graph& graph);

// Two Transposes with a Reshape between them become one of a higher rank, as converters spell a pixel shuffle in
// several. Returns whether any did.
bool compose_transposes(Graph& graph);

// A Pad joins the window of the convolution or pooling after it, and a crop that of the transposed convolution before.
void fold_padding(Graph& graph);

// A Clamp, or a minimum or maximum with a scalar, becomes its producer's activation, or else a Clamp.
void fold_clamps(Graph& graph);

// A pointwise convolution runs before an enlargement, on fewer pixels.
void delay_upsampling(Graph& graph);

// A max pool that shrinks an image runs before the functions that never put two values of a channel in another order.
void hasten_max_pools(Graph& graph);

// An average pool and a pointwise float convolution change places, if the second leaves the first less to do.
void reorder_averages(Graph& graph);

// A small operand with one value for each short row, as a group norm has, is first spread along those rows, so that
// neighbouring rows count as one long one. It is no part of `simplify`, since only vectors gain by it.
void widen_short_broadcasts(Graph& graph);

// A product with a Hadamard matrix, by which quantisers spread outliers, becomes the fast transform. Only CpuAcc has
// that, so it is no part of `simplify` either.
void fuse_hadamard(Graph& graph);

// The next four make new weights, so they are no part of `simplify`. The back end keeps those from plan to plan: given
// a constant and a key, it returns what `make` made of them the first time.
using Remember = std::function<ConstantPtr(const ConstantPtr& source, const std::string& key,
                                           const std::function<ConstantPtr()>& make)>;

// Channels that are enlarged before they join others, as in a feature pyramid, pass through a pointwise convolution
// while they are small, and are then added to the rest.
void split_enlarged_channels(Graph& graph, const Remember& remember);

// A float 3x3 convolution of an image whose pixels were doubled becomes a transposed one of the small image, which has
// four taps for each result.
void fold_doubling(Graph& graph, const Remember& remember);

// Channels to which a convolution gives only zero weights, as training leaves many, are not computed by the convolution
// and the depthwise one before it.
void drop_ignored_channels(Graph& graph, const Remember& remember);

// A convolution next to a Transpose that takes channels apart or joins them, as a pixel shuffle does, gets its channels
// in the order in which the Transpose can copy them in runs.
void reorder_channels(Graph& graph, const Remember& remember);

}  // namespace passes
}  // namespace slipstream
