#include "testing/test_graph.h"

#include <algorithm>
#include <cstring>

#include "base/half.h"
#include "graph/shapes.h"

namespace slipstream::testing {

Quantization TestGraph::quantization(DType type, double range) {
  if (type == DType::i16) return {static_cast<float>(range * real(0.8, 1.2) / 32767), 0};
  if (type != DType::i8 && type != DType::u8) return {};
  const auto zero_point = static_cast<int32_t>(pick(-40, 40) + (type == DType::u8 ? 128 : 0));
  return {static_cast<float>(range * real(0.8, 1.2) / 127), zero_point};
}

// Flattened, or the linker takes the generator from a test body, which is not optimised.
[[gnu::flatten]] Bytes TestGraph::draw(DType type, Index count, Spread spread) {
  const bool floats = is_floating(type) || type == DType::complex64;
  if (spread.min == 0 && spread.max == 0) {
    const IntegerRange range = integer_range(type);
    spread = floats ? Spread{-1, 1}
                    : Spread{std::max(-32768.0, static_cast<double>(range.min)),
                             std::min(32767.0, static_cast<double>(range.max))};
  }
  Bytes bytes(byte_size(type, count));
  const auto fill = [&](auto next) {
    for (size_t offset = 0; offset < bytes.size(); offset += sizeof(next())) {
      const auto value = next();
      std::memcpy(&bytes[offset], &value, sizeof value);
    }
  };
  const auto whole = [&] { return pick(static_cast<Index>(spread.min), static_cast<Index>(spread.max)); };
  if (type == DType::f64) {
    fill([&] { return real(spread.min, spread.max); });
  } else if (type == DType::f16) {
    fill([&] { return to_half(static_cast<float>(real(spread.min, spread.max))); });
  } else if (floats) {
    fill([&] { return static_cast<float>(real(spread.min, spread.max)); });
  } else if (type == DType::i2) {
    fill([&] { return static_cast<uint8_t>((whole() & 3) | (whole() & 3) << 2 | (whole() & 3) << 4 | whole() << 6); });
  } else if (type == DType::i4) {
    fill([&] { return static_cast<uint8_t>((whole() & 15) | (whole() & 15) << 4); });
  } else {
    const Index width = byte_size(type);
    for (Index i = 0; i < count; ++i) {
      const Index value = whole();
      std::memcpy(&bytes[i * width], &value, width);
    }
  }
  return bytes;
}

TensorId TestGraph::input(DType type, const Dims& shape, const Quantization& quantization, Spread spread) {
  const TensorId id = graph.add({type, shape, quantization});
  graph.inputs.push_back(id);
  input_values[id] = draw(type, graph[id].count(), spread);  // `shape` may be another tensor's, which has now moved.
  return id;
}

TensorId TestGraph::constant(DType type, const Dims& shape, const Quantization& quantization, Spread spread) {
  return graph.add_constant(type, shape, draw(type, elements(shape), spread).data(), quantization);
}

TensorId TestGraph::integers(const std::vector<int32_t>& values, const Dims& shape) {
  return graph.add_constant(DType::i32, shape, values.data());
}

TensorId TestGraph::add(const Op& op, const std::vector<TensorId>& inputs) {
  return add(op, inputs, graph[inputs[0]].type, graph[inputs[0]].quantization);
}

TensorId TestGraph::add(const Op& op, const std::vector<TensorId>& inputs, DType type,
                        const Quantization& quantization) {
  return add_many(op, inputs, {{type, {}, quantization}})[0];
}

std::vector<TensorId> TestGraph::add_many(const Op& op, const std::vector<TensorId>& inputs,
                                          const std::vector<Tensor>& outputs) {
  Node node{op, inputs, {}, {static_cast<int>(graph.nodes.size())}};
  for (const Tensor& output : outputs) node.outputs.push_back(graph.add(output));
  specialize(graph, node);
  graph.nodes.push_back(node);
  return node.outputs;
}

Graph TestGraph::finished() const {
  Graph result = graph;
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.outputs) {
      if (uses.readers[id].empty() && !uses.is_output[id]) result.outputs.push_back(id);
    }
  }
  return result;
}

}  // namespace slipstream::testing
