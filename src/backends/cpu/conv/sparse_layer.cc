// Pointwise float convolutions and matrix products whose weights are mostly zero: pruned layers, and filter banks.
#include <algorithm>

#include "backends/cpu/conv/layers.h"
#include "base/cpu.h"
#include "base/error.h"
#include "base/half.h"
#include "kernels/convert.h"
#include "kernels/sparse.h"

namespace slipstream::cpu {
namespace {

struct SparseMatrix {
  std::vector<kernels::SparseWeight> weights;
  std::vector<uint32_t> counts;
};

void read_column(const Builder& builder, const Convolution& conv, Index column, std::vector<float>& values) {
  read_reals(*builder.kernels.convert, builder.graph[conv.filter].constant->stored(), column * conv.strides.output,
             conv.in.channels, values.data());
}

Index turned_bytes(const Builder& builder, Index depth) {
  return depth * kernels::kSparseVectors * 4 * builder.kernels.lanes;
}

SparseMatrix gather_weights(const Builder& builder, const Convolution& conv) {
  SparseMatrix matrix;
  std::vector<float> values(conv.in.channels);
  std::vector<kernels::SparseWeight> kept(conv.in.channels);
  const Index step = turned_bytes(builder, 1);
  for (Index column = 0; column < conv.out.channels; ++column) {
    read_column(builder, conv, column, values);
    uint32_t count = 0;
    for (Index k = 0; k < conv.in.channels; ++k) {
      kept[count] = {static_cast<uint32_t>(k * step), values[k]};
      count += values[k] != 0 ? 1 : 0;
    }
    matrix.weights.insert(matrix.weights.end(), kept.begin(), kept.begin() + count);
    matrix.counts.push_back(count);
  }
  matrix.weights.shrink_to_fit();
  return matrix;
}

// For a core that starts two vector multiplications in each cycle.
double sparse_cycles(const Builder& builder, const Convolution& conv, double weights) {
  const bool stays_close = turned_bytes(builder, conv.in.channels) <= 24 << 10;
  // With few rows, tiles are short and the weights come from far, the more so when threads share the rows.
  const double per_weight = stays_close ? (conv.out.pixels() >= 128 ? 0.75 : 1) : 1.2;
  const Index lanes = builder.kernels.lanes;
  const Index turning = 2 * round_up(conv.in.channels, lanes) + 3 * round_up(conv.out.channels, lanes);
  const double per_vector = per_weight * weights + static_cast<double>(turning);
  // With two full 512-bit multipliers, a load for each product and the shuffles both fall behind them.
  const double pace = lanes == 16 && !halves_wide_vectors() ? 2 : 1;
  // Fewer rows than a tile has still read all weights.
  return pace * static_cast<double>(std::max<Index>(ceil_div(conv.out.pixels(), lanes), 3)) * per_vector;
}

class SparseLayer : public Layer {
 public:
  SparseLayer(const Builder& builder, const Convolution& conv, Finishing finishing)
      : kernels_(*builder.kernels.sparse),
        lanes_(builder.kernels.lanes),
        finishing_(std::move(finishing)),
        initial_(finishing_.initial_floats()),
        matrix_(builder.weights.get<SparseMatrix>(
            builder.graph[conv.filter].constant,
            text("sparse ", lanes_, ' ', conv.out.channels, 'x', conv.in.channels, ' ', conv.strides.output),
            [&] { return gather_weights(builder, conv); })) {
    in = conv.in;
    out = conv.out;
    name = text(conv.is_matrix ? "gemm" : "conv 1x1", " sparse", finishing_.name);
    band_lines = ceil_div(192, out.width);
    macs = conv.macs();
    cycles = static_cast<Index>(sparse_cycles(builder, conv, static_cast<double>(matrix_->weights.size())));
    weight_bytes = std::ssize(matrix_->weights) * Index{sizeof(kernels::SparseWeight)};
    const auto* weights = reinterpret_cast<const std::byte*>(matrix_->weights.data());
    first_weights = {weights, weights + weight_bytes};
    scratch_bytes = turned_bytes(builder, round_up(in.channels, lanes_));
    tables.add(this);
    tables.add_arrays(initial_, matrix_->counts, finishing_.scale, finishing_.bias, finishing_.slope);
  }

  void run(const LayerCall& call) const override {
    const Range part = part_of(call.lines.size() * out.width, call.part, call.parts, lanes_);
    const Index first = call.lines.begin * out.width + part.begin;
    const kernels::Walk residual = finishing_.residual(call, out);
    kernels_.multiply({.rows = part.size(),
                       .depth = in.channels,
                       .columns = out.channels,
                       .activations = {call.in + first * input.step, input.step},
                       .out = {call.out + first * output.step, output.step},
                       .residual = {residual.first + first * residual.step, residual.step},
                       .weights = matrix_->weights.data(),
                       .counts = matrix_->counts.data(),
                       .initial = initial_.data(),
                       .epilogue = finishing_.epilogue(output.format)},
                      call.scratch);
  }

 private:
  const kernels::SparseKernels& kernels_;
  Index lanes_;
  Finishing finishing_;
  std::vector<float> initial_;
  std::shared_ptr<const SparseMatrix> matrix_;
};

}  // namespace

bool suits_sparse_layer(const Builder& builder, const Convolution& conv) {
  if (conv.numerics != Numerics::real || !conv.is_pointwise() || conv.transposed || conv.groups != 1 ||
      conv.strides.input != 1 || turned_bytes(builder, conv.in.channels) > cache_sizes().level2 / 2) {
    return false;
  }
  // A weight that is left out passes on no NaN, which a small layer gains nothing for.
  constexpr double kLeastCycles = 10'000;
  const Index vectors = ceil_div(conv.out.channels, builder.kernels.lanes);
  const double dense =
      static_cast<double>(conv.out.pixels() * vectors) * (0.54 * static_cast<double>(conv.in.channels) + 2);
  if (dense < kLeastCycles || sparse_cycles(builder, conv, 0) > dense) return false;

  // Only speed depends on the answer, so a few columns stand for all. Most layers show at the first that they are
  // dense.
  constexpr Index kSamples = 8;
  std::vector<float> values(conv.in.channels);
  Index zeros = 0;
  for (Index sample = 0; sample < kSamples; ++sample) {
    read_column(builder, conv, (2 * sample + 1) * conv.out.channels / (2 * kSamples), values);
    zeros += std::count(values.begin(), values.end(), 0.0F);
    if (zeros == 0) return false;
  }
  const double density = 1 - static_cast<double>(zeros) / static_cast<double>(kSamples * conv.in.channels);
  // Beyond a half, the weights that are kept would take more memory than all do.
  return density <= 0.5 && sparse_cycles(builder, conv, density * static_cast<double>(conv.weight_count())) < dense;
}

LayerPtr make_sparse_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  return std::make_unique<SparseLayer>(builder, conv, std::move(finishing));
}

}  // namespace slipstream::cpu
