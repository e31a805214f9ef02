#include "litert/halves.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "abi/litert_ops.h"
#include "litert/translate.h"

namespace slipstream::litert {
namespace {

using abi::builtin_code;

constexpr int kAlwaysWidened[] = {
    builtin_code("CONV_2D"),
    builtin_code("DEPTHWISE_CONV_2D"),
    builtin_code("TRANSPOSE_CONV"),
    builtin_code("FULLY_CONNECTED"),
    builtin_code("BATCH_MATMUL"),
    builtin_code("AVERAGE_POOL_2D"),
    builtin_code("MAX_POOL_2D"),
    builtin_code("RESIZE_BILINEAR"),
    builtin_code("SOFTMAX"),
    builtin_code("LOG_SOFTMAX"),
    builtin_code("L2_NORMALIZATION"),
    builtin_code("MEAN"),
    builtin_code("SUM"),
    builtin_code("REDUCE_MAX"),
    builtin_code("REDUCE_MIN"),
    builtin_code("REDUCE_PROD"),
    builtin_code("ARG_MAX"),
    builtin_code("ARG_MIN"),
    builtin_code("TOPK_V2"),
    builtin_code("STABLEHLO_COMPOSITE"),
};

// The type is part of what these mean, but for the last, which would convert a whole cache to change a row of it.
constexpr int kNeverWidened[] = {builtin_code("BITCAST"), builtin_code("CAST"), builtin_code("DEQUANTIZE"),
                                 builtin_code("DYNAMIC_UPDATE_SLICE")};

bool is_among(std::span<const int> codes, int code) {
  return std::find(codes.begin(), codes.end(), code) != codes.end();
}

bool is_half(const Graph& graph, TensorId id) { return id != kNoTensor && graph[id].type == DType::f16; }

bool converts(const Node& node, const Graph& graph, DType from, DType to) {
  return (node.is<ops::Convert>() || node.is<ops::Cast>()) && graph.input(node).type == from &&
         graph.output(node).type == to;
}

}  // namespace

bool should_widen(const HostNode& node, const Graph& graph, bool follows_widened) {
  if (node.code == builtin_code("EMBEDDING_LOOKUP") && node.inputs.size() == 2 && !is_half(graph, node.inputs[1]))
    return is_half(graph, node.outputs[0]);
  bool reads_halves = false;
  for (const int id : node.inputs) {
    if (!is_half(graph, id)) continue;
    if (graph[id].is_state) return false;
    reads_halves = true;
  }
  if (!reads_halves) return false;
  return follows_widened ? !is_among(kNeverWidened, node.code) : is_among(kAlwaysWidened, node.code);
}

std::vector<Node> translate_widened(HostNode node, Graph& graph, ConstantPool& pool) {
  std::vector<int> inputs(node.inputs.begin(), node.inputs.end()), outputs(node.outputs.begin(), node.outputs.end());
  std::vector<Node> nodes, roundings;
  for (int& id : inputs) {
    if (!is_half(graph, id)) continue;
    const Tensor half = graph[id];
    const TensorId narrow = std::exchange(id, graph.add({DType::f32, half.shape}));
    if (half.constant) {
      graph[id].constant =
          pool.get(half.constant.get(), half, [&] { return Constant::widening(half.constant, half.shape, {}); });
    } else {
      nodes.push_back({ops::Convert{}, {narrow}, {id}});
    }
  }
  for (int& id : outputs) {
    if (!is_half(graph, id)) continue;
    const TensorId narrow = std::exchange(id, graph.add({DType::f32, graph[id].shape}));
    roundings.push_back({ops::Cast{}, {id}, {narrow}});
  }
  node.inputs = inputs;
  node.outputs = outputs;
  for (Node& translated : translate(node, graph)) nodes.push_back(std::move(translated));
  nodes.insert(nodes.end(), roundings.begin(), roundings.end());
  return nodes;
}

bool is_added_conversion(const Node& node, const Graph& graph, Index host_tensors) {
  return (converts(node, graph, DType::f16, DType::f32) && node.outputs[0] >= host_tensors) ||
         (converts(node, graph, DType::f32, DType::f16) && node.inputs[0] >= host_tensors);
}

void bypass_conversions(std::vector<Node>& nodes, const Graph& graph, Index host_tensors) {
  // The first float32 form of each float16 tensor, and that form for each later one.
  std::unordered_map<TensorId, TensorId> wide_form, first_form;
  // A model that casts there and back wants the rounding, but one that casts for a product only wants the type.
  std::unordered_map<TensorId, TensorId> before_cast;
  for (Node& node : nodes) {
    const bool is_added = is_added_conversion(node, graph, host_tensors);
    for (TensorId& id : node.inputs) {
      if (const auto found = first_form.find(id); found != first_form.end()) id = found->second;
    }
    if (converts(node, graph, DType::f32, DType::f16)) {
      (is_added ? wide_form : before_cast)[node.outputs[0]] = node.inputs[0];
    } else if (converts(node, graph, DType::f16, DType::f32)) {
      const TensorId half = node.inputs[0], wide = node.outputs[0];
      const TensorId form =
          is_added && before_cast.contains(half) ? before_cast[half] : wide_form.try_emplace(half, wide).first->second;
      if (form != wide) first_form[wide] = form;
    }
  }
}

}  // namespace slipstream::litert
