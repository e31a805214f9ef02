// Every operator of the graph. Each is a small struct that can be copied as bytes; anything longer is an operand.
//
// The comment on each lists its operands as `inputs -> outputs`. Inputs in [brackets] decide a shape, so their values
// are needed to plan. They come last. Specialisation (graph/shapes.h) moves what they say into the struct or into the
// output's shape, drops them and makes axes non-negative; back ends compile only nodes in that form.
#pragma once

#include <variant>

#include "graph/ops/convolution.h"
#include "graph/ops/detection.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/indexing.h"
#include "graph/ops/movement.h"
#include "graph/ops/recurrent.h"
#include "graph/ops/reduction.h"
#include "graph/ops/signal.h"

namespace slipstream {

using Op = std::variant<
    // elementwise.h
    ops::Clamp, ops::Unary, ops::Binary, ops::Compare, ops::Select, ops::Cast, ops::Convert, ops::FakeQuant,
    ops::Bucketize,
    // convolution.h
    ops::Conv2D, ops::DepthwiseConv2D, ops::TransposeConv2D, ops::Conv3D, ops::TransposeConv3D, ops::Pool,
    ops::MaxPoolWithArgmax, ops::MaxUnpool, ops::FullyConnected, ops::MatMul, ops::Resize,
    // movement.h
    ops::Reshape, ops::Squeeze, ops::ExpandDims, ops::Bitcast, ops::Transpose, ops::Slice, ops::StridedSlice,
    ops::Reverse, ops::Concat, ops::Pack, ops::Split, ops::Unpack, ops::Pad, ops::Broadcast, ops::Tile,
    ops::DepthToSpace, ops::SpaceToDepth, ops::SpaceToBatch, ops::BatchToSpace, ops::ShapeOf, ops::RankOf,
    ops::ZerosLike, ops::BroadcastArgs, ops::Range,
    // reduction.h
    ops::Reduce, ops::ArgReduce, ops::CumulativeSum, ops::TopK, ops::Softmax, ops::Normalize, ops::LocalResponseNorm,
    ops::Attention,
    // indexing.h
    ops::Gather, ops::GatherNd, ops::EmbeddingLookup, ops::OneHot, ops::HashtableLookup, ops::DynamicUpdateSlice,
    ops::ScatterNd, ops::Scatter, ops::SparseToDense, ops::SegmentReduce, ops::ReverseSequence, ops::SetDiagonal,
    ops::Dilate, ops::LshProjection, ops::Where, ops::Unique,
    // recurrent.h
    ops::Lstm, ops::BasicLstm, ops::Rnn, ops::Svdf,
    // signal.h
    ops::RealFft, ops::Hadamard,
    // detection.h
    ops::NonMaxSuppression, ops::DetectionPostProcess>;

static_assert(std::is_trivially_copyable_v<Op>);

}  // namespace slipstream
