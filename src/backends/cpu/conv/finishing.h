// What a layer does to its sums: the owner of a kernels::Epilogue's arrays.
#pragma once

#include <vector>

#include "backends/cpu/builder.h"
#include "backends/cpu/conv/convolution.h"

namespace slipstream::cpu {

// The nodes that a chain stands for, and the tensors that it reads. The first is its image.
struct ChainMembers {
  std::vector<NodeId> nodes;
  std::vector<TensorId> inputs;

  int add_input(TensorId id) {
    inputs.push_back(id);
    return static_cast<int>(inputs.size()) - 1;
  }
};

struct Finishing {
  TensorId result = kNoTensor;
  Index channels = 0;
  // Per channel, with slack; empty where unused. Sums start from `initial`, which is in their own units.
  std::vector<double> initial;
  std::vector<float> scale, bias, slope;
  kernels::Bounds bounds = {};
  bool rounds = false;
  int residual_input = -1;
  Index residual_channels = 0;
  std::string name;  // Of what was absorbed, as " + add + prelu".

  kernels::Epilogue epilogue(Format format, Index first_channel = 0) const;
  // The residual's first pixel of this image, if there is one.
  kernels::Walk residual(const LayerCall& call, const Extent& extent) const;

  // Makes the arrays serve `times` pixels side by side.
  void repeat(Index times);
  std::vector<float> initial_floats() const;
};

// Bias, requantisation and activation. With `dequantized` weights, their scales are already in the sums.
Finishing finishing_for(const Graph& graph, const Convolution& conv, bool dequantized);
// For results that are already in the tensor's units.
Finishing finishing_for(const Graph& graph, TensorId result, ops::Clamp activation);

// Takes over the float nodes after `result` that an epilogue can apply: scaling and shifting by channel, adding a
// residual (also one padded with channels), PReLU and clamping.
void absorb_followers(const Builder& builder, Finishing& finishing, ChainMembers& members);

}  // namespace slipstream::cpu
