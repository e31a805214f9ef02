// What a layer does to its sums: the owner of a kernels::Epilogue's arrays.
#pragma once

#include <vector>

#include "backends/cpu/builder.h"
#include "backends/cpu/conv/convolution.h"

namespace slipstream::cpu {

// Where a layer finds a tensor that it reads beside its input.
struct SideOperand {
  int position = -1;  // Among the layer's sides if the chain makes the tensor, else among the step's inputs.
  const Layer* producer = nullptr;
};

// What a chain stands for and reads, while it is being gathered.
struct ChainMembers {
  std::vector<NodeId> nodes;
  std::vector<TensorId> inputs;                          // The first is its image.
  std::vector<std::pair<TensorId, const Layer*>> inner;  // Results that later layers may read too.
  std::vector<const Layer*> sides;                       // Of the layer that is being made.

  SideOperand read(TensorId id);
};

struct Finishing {
  TensorId result = kNoTensor;
  Index channels = 0;
  bool is_product = false;  // A plain matrix product, whose kernels are as fast with any epilogue.
  // Per channel, with slack; empty where unused. Sums start from `initial`, which is in their own units.
  std::vector<double> initial;
  std::vector<float> scale, bias, residual_weights, slope;
  bool hard_swish = false;
  kernels::Bounds bounds = {};
  bool rounds = false;
  bool fits_integers = false;  // Scaling is all that it does before clamping, and leaves values within 32 bits.
  SideOperand residual_operand;
  TensorId residual_tensor = kNoTensor;
  Index residual_channels = 0;
  bool residual_is_last = false;
  std::string name;  // Of what was absorbed, as " + add + prelu".

  bool has_residual() const { return residual_operand.position >= 0; }
  // True too if there is none.
  bool has_dense_residual() const {
    return !has_residual() || (residual_channels == channels && residual_operand.producer == nullptr);
  }
  kernels::Epilogue epilogue(Format format, Index first_channel = 0) const;
  // The residual's first pixel of this image, if there is one.
  kernels::Walk residual(const LayerCall& call, const Extent& extent) const;

  // For float sums that come without the scales of their weights.
  void scale_sums(const Quantization& weights);
  // Makes the arrays serve `times` pixels side by side.
  void repeat(Index times);
  std::vector<float> initial_floats() const;
};

// Makes an array with an entry for each channel serve `times` pixels side by side, with slack. An empty one stays so.
template <class T>
void repeat_array(std::vector<T>& values, Index channels, Index times) {
  if (values.empty()) return;
  values.resize(channels * times + kernels::kColumnSlack);
  for (Index i = channels; i < channels * times; ++i) values[i] = values[i - channels];
}

// Bias, requantisation and activation. With `dequantized` weights, their scales are already in the sums.
Finishing finishing_for(const Graph& graph, const Convolution& conv, bool dequantized);
// For results that are already in the tensor's units.
Finishing finishing_for(const Graph& graph, TensorId result, ops::Clamp activation);

// Takes over the float nodes after `result` that an epilogue can apply: scaling and shifting by channel, adding a
// residual (also one padded with channels, scaled and shifted by channel, or as in x + k (x + y)), PReLU, hard-swish
// and clamping.
void absorb_followers(const Builder& builder, Finishing& finishing, ChainMembers& members);

}  // namespace slipstream::cpu
