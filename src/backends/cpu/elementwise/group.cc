#include "backends/cpu/elementwise/group.h"

#include <algorithm>
#include <set>

#include "backends/cpu/elementwise/functions.h"
#include "backends/cpu/format.h"

namespace slipstream::cpu {
namespace {

bool contains(const std::vector<int32_t>& ids, int32_t id) {
  return std::find(ids.begin(), ids.end(), id) != ids.end();
}

std::set<TensorId> inputs_of(const Builder& builder, const std::vector<NodeId>& group) {
  std::set<TensorId> inputs;
  for (const NodeId id : group) {
    for (const TensorId input : builder.node(id).inputs) {
      if (!contains(group, builder.uses.producer[input])) inputs.insert(input);
    }
  }
  return inputs;
}

// Looking many bytes up is so much faster than such a function that it pays for another pass over them.
bool wants_a_table(const Graph& graph, const Node& node) {
  constexpr Index kLeastCycles = 10, kLeastBytes = 2048;
  const Tensor& output = graph.output(node);
  if (!node.is<ops::Unary>() || !is_quantized_byte(graph.input(node)) || !is_quantized_byte(output)) return false;
  return output.count() >= kLeastBytes && cycles_of(function_of(node)->function) >= kLeastCycles;
}

bool fits(const Builder& builder, const std::vector<NodeId>& group) {
  const Graph& graph = builder.graph;
  const std::set<TensorId> inputs = inputs_of(builder, group);
  // One spare, for a Cast that reads an input a second time in another encoding.
  if (std::ssize(group) > kMostGroupNodes || std::ssize(inputs) >= kMostGroupInputs) return false;
  const auto varies = [&](TensorId id) { return !graph[id].constant || graph[id].count() > 1; };
  return std::count_if(inputs.begin(), inputs.end(), varies) <= 1 ||
         std::none_of(group.begin(), group.end(), [&](NodeId id) { return wants_a_table(graph, builder.node(id)); });
}

bool can_join(const Builder& builder, NodeId id, Index count) {
  const Node& node = builder.node(id);
  if (builder.is_taken(id) || !is_elementwise(builder.graph, node)) return false;
  // A Cast wants stored numbers, and inside a group there are only real ones.
  if (node.is<ops::Cast>() && is_affine(builder.graph.input(node))) return false;
  return builder.graph.output(node).count() == count;
}

std::vector<NodeId> grow(const Builder& builder, std::vector<NodeId> group, TensorId source,
                         const std::function<bool(const Node&)>& admits) {
  const Index count = builder.graph[source].count();
  size_t closed_size = group.size();
  std::vector<TensorId> values = {source};
  std::set<NodeId> waiting(builder.uses.readers[source].begin(), builder.uses.readers[source].end());
  while (!waiting.empty()) {
    const NodeId id = waiting.extract(waiting.begin()).value();
    if (!can_join(builder, id, count) || !admits(builder.node(id))) break;
    group.push_back(id);
    if (!fits(builder, group)) break;
    if (std::all_of(values.begin(), values.end(), [&](TensorId value) { return is_internal(builder, value, group); })) {
      closed_size = group.size();
    }
    const TensorId result = builder.node(id).outputs[0];
    values.push_back(result);
    waiting.insert(builder.uses.readers[result].begin(), builder.uses.readers[result].end());
  }
  group.resize(closed_size);
  return group;
}

}  // namespace

bool is_internal(const Builder& builder, TensorId id, const std::vector<NodeId>& group) {
  const std::vector<NodeId>& readers = builder.uses.readers[id];
  return !builder.uses.is_output[id] &&
         std::all_of(readers.begin(), readers.end(), [&](NodeId reader) { return contains(group, reader); });
}

bool is_elementwise(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || node.outputs.size() != 1 || contains(node.inputs, kNoTensor)) return false;
  const auto all_inputs = [&](auto predicate) {
    return std::all_of(node.inputs.begin(), node.inputs.end(), [&](TensorId id) { return predicate(graph[id]); });
  };
  const auto is_float = [](const Tensor& tensor) { return tensor.type == DType::f32; };
  const auto is_half = [](const Tensor& tensor) { return tensor.type == DType::f16; };
  const auto is_bool = [](const Tensor& tensor) { return tensor.type == DType::boolean; };
  const Tensor &input = graph.input(node), &output = graph.output(node);

  if (node.is<ops::Convert>()) return (is_float_or_affine(input) || is_half(input)) && is_float_or_affine(output);
  if (node.is<ops::Cast>()) {
    const std::set<DType> readable = {DType::f32, DType::f16, DType::i32,    DType::i16,
                                      DType::i8,  DType::u8,  DType::boolean};
    // A float32 becomes float16 sooner in a step of its own.
    return readable.contains(input.type) &&
           (is_float(output) || is_bool(output) || (is_half(output) && !is_float(input)));
  }
  if (node.is<ops::Compare>()) {
    // Floats tell all shorts of one scale apart.
    const auto is_short = [&](const Tensor& tensor) {
      return tensor.type == DType::i16 && tensor.quantization == input.quantization &&
             (!tensor.quantization || is_affine(tensor));
    };
    return all_inputs(is_float) || all_inputs(is_half) || all_inputs(is_byte_affine) || all_inputs(is_bool) ||
           all_inputs(is_short);
  }
  if (node.is<ops::Select>()) {
    // It copies stored values, which real ones can stand for only if they mean the same throughout.
    const auto is_like_result = [&](const Tensor& side) {
      return is_affine(side) && side.quantization.scale == output.quantization.scale &&
             format_of(side) == format_of(output);
    };
    return is_float(output) || is_half(output) || is_bool(output) ||
           (is_affine(output) && is_like_result(graph.input(node, 1)) && is_like_result(graph.input(node, 2)));
  }
  if (!function_of(node)) return false;
  if (is_logical(node)) return all_inputs(is_bool);
  if (is_half(output)) return all_inputs(is_half);
  return all_inputs(is_float_or_affine) && is_float_or_affine(output);
}

std::vector<NodeId> group_after(const Builder& builder, TensorId source,
                                const std::function<bool(const Node&)>& admits) {
  return grow(builder, {}, source, admits);
}

std::vector<NodeId> group_around(const Builder& builder, NodeId first) {
  const TensorId source = builder.node(first).outputs[0];
  std::vector<NodeId> group = grow(builder, {first}, source, [](const Node&) { return true; });
  for (size_t member = 0; member < group.size(); ++member) {
    if (builder.node(group[member]).is<ops::Cast>()) continue;
    for (const TensorId input : builder.node(group[member]).inputs) {
      const NodeId producer = builder.uses.producer[input];
      if (producer == kNoNode || contains(group, producer) || !is_internal(builder, input, group)) continue;
      if (!can_join(builder, producer, builder.graph[source].count())) continue;
      group.push_back(producer);
      if (!fits(builder, group)) group.pop_back();
    }
  }
  std::sort(group.begin(), group.end());
  return group;
}

}  // namespace slipstream::cpu
