// What the operator families share: a checked view of the host's node, and the table row that names a translation.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "abi/litert_ops.h"
#include "base/error.h"
#include "graph/graph.h"
#include "graph/quantized.h"
#include "litert/host_view.h"

namespace slipstream::litert {

// One host node on its way into the graph. Every check throws an Error in words for the user.
class Translation {
 public:
  Translation(const HostNode& host, Graph& graph) : host(host), graph(graph) {}

  template <class Params>
  const Params& params() const {
    require(host.params != nullptr, "its parameters are missing");
    return *static_cast<const Params*>(host.params);
  }

  // Checks the numbers of operands.
  void expect(size_t inputs, size_t outputs = 1) const { expect_between(inputs, inputs, outputs); }
  void expect_between(size_t min_inputs, size_t max_inputs, size_t outputs = 1) const;

  // These throw if the operand is absent, but for `optional_in`, which gives kNoTensor.
  TensorId in(size_t position = 0) const;
  TensorId optional_in(size_t position) const;
  TensorId out(size_t position = 0) const;
  const Tensor& input(size_t position = 0) const { return graph[in(position)]; }
  const Tensor& output(size_t position = 0) const { return graph[out(position)]; }

  // Checks on tensors. Each passes for kNoTensor.
  void allow(TensorId id, std::initializer_list<DType> types) const;
  void same_type(TensorId a, TensorId b) const;
  void whole_bytes(TensorId id) const;  // Any type but int4 and int2.
  void indices(TensorId id) const { allow(id, {DType::i32, DType::i64}); }
  // A tensor of 8 or 16 bits must have one finite, positive scale and a zero point in range. Others pass.
  void quantized_if_narrow(TensorId id) const;

  // A new tensor for an intermediate result. It invalidates references to tensors.
  TensorId temporary(DType type, const Quantization& quantization = {});
  // The same stored numbers under another quantisation, for kernels that ignore it.
  TensorId relabeled(TensorId id, Quantization quantization);
  TensorId constant_integers(const std::vector<Index>& values);  // A vector of int64.

  void emit(const Op& op, std::vector<TensorId> inputs, std::vector<TensorId> outputs);
  void emit(const Op& op);  // With the host's operands, all of which must be present.

  const HostNode& host;
  Graph& graph;
  std::vector<Node> nodes;
};

// As LiteRT's convolutions and arithmetic read a fused activation: they apply the clamps and ignore the others.
ops::Clamp fused_clamp(abi::Activation activation);

struct Rule {
  enum Kind { builtin, custom, composite };

  std::string_view name;
  int max_version;  // Later versions may have attributes that we do not know.
  void (*translate)(Translation&);
  Kind kind = builtin;
};

// One file each; translate.cc lists them.
std::span<const Rule> elementwise_rules();
std::span<const Rule> convolution_rules();
std::span<const Rule> pooling_rules();
std::span<const Rule> movement_rules();
std::span<const Rule> reduction_rules();
std::span<const Rule> recurrent_rules();
std::span<const Rule> signal_rules();
std::span<const Rule> detection_rules();
std::span<const Rule> scatter_rules();
std::span<const Rule> stablehlo_rules();
std::span<const Rule> composite_rules();

}  // namespace slipstream::litert
