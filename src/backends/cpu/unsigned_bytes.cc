#include "backends/cpu/unsigned_bytes.h"

#include <algorithm>
#include <numeric>

#include "backends/cpu/conv/convolution.h"
#include "backends/cpu/elementwise/group.h"
#include "backends/cpu/matrix.h"
#include "graph/passes.h"

namespace slipstream::cpu {
namespace {

// Each of its operands may be of either type, since it takes off their zero points first.
bool computes_on_steps(const Graph& graph, const Node& node) {
  using enum ops::Binary::Kind;
  const auto* binary = node.as<ops::Binary>();
  const bool is_arithmetic =
      binary != nullptr && (binary->kind == add || binary->kind == sub || binary->kind == mul || binary->kind == prelu);
  return (is_arithmetic || node.is<ops::Unary>() || node.is<ops::Clamp>() || node.is<ops::Convert>()) &&
         is_elementwise(graph, node);
}

// Its results are stored values of its operands, so they can only change their type together. Averages are not among
// these: they break ties by the sign of what is stored.
bool passes_bytes_on(const Node& node) {
  if (const auto* pool = node.as<ops::Pool>()) return pool->kind == ops::Pool::max;
  if (const auto* resize = node.as<ops::Resize>()) return resize->kind == ops::Resize::nearest;
  return node.is<ops::Reshape>() || node.is<ops::Transpose>() || node.is<ops::Slice>() || node.is<ops::Concat>() ||
         node.is<ops::Pad>() || node.is<ops::DepthToSpace>() || node.is<ops::SpaceToDepth>();
}

bool is_read_unsigned(const kernels::GemmKernels& gemm, const Tensor& input) {
  const std::optional<WeightKind> kind = gemm.multiply[WeightKind::i8_quads] != nullptr
                                             ? WeightKind::i8_quads
                                             : guarded_kind(gemm, 1, unsigned_zero_of(input));
  return kind && activation_storage(gemm, *kind) == Storage::u8;
}

// Sets of tensors that must have one type. Each is known by one of its members.
class Ties {
 public:
  explicit Ties(size_t count) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

  TensorId set_of(TensorId id) {
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }
  void join(TensorId a, TensorId b) { parents_[set_of(a)] = set_of(b); }

 private:
  std::vector<TensorId> parents_;
};

}  // namespace

void store_bytes_unsigned(Graph& graph, const kernels::GemmKernels& gemm) {
  const auto is_signed = [&](TensorId id) { return id != kNoTensor && graph[id].type == DType::i8; };
  Ties ties(graph.tensors.size());
  std::vector<TensorId> wanted, fixed = graph.inputs;
  fixed.insert(fixed.end(), graph.outputs.begin(), graph.outputs.end());
  for (const Node& node : graph.nodes) {
    std::vector<TensorId> operands;
    for (const std::vector<TensorId>* side : {&node.inputs, &node.outputs})
      std::copy_if(side->begin(), side->end(), std::back_inserter(operands), is_signed);
    if (operands.empty()) continue;
    const bool is_product = convolution_numerics(graph, node) == Numerics::bytes;
    if (is_product && is_signed(node.inputs[0]) && is_read_unsigned(gemm, graph.input(node)))
      wanted.push_back(node.inputs[0]);
    const bool is_free = is_product || computes_on_steps(graph, node), is_tied = passes_bytes_on(node);
    for (const TensorId id : operands) {
      if (is_tied) ties.join(id, operands.front());
      if (graph[id].constant || !is_affine(graph[id]) || !(is_free || is_tied)) fixed.push_back(id);
    }
  }
  if (wanted.empty()) return;

  std::vector<bool> changes(graph.tensors.size());
  for (const TensorId id : wanted) changes[ties.set_of(id)] = true;
  for (const TensorId id : fixed) changes[ties.set_of(id)] = false;
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    if (!changes[ties.set_of(id)]) continue;
    graph[id].type = DType::u8;
    graph[id].quantization.zero_point += 128;
  }
  passes::remove_identities(graph);  // A uint8 picture need no longer be converted.
}

}  // namespace slipstream::cpu
