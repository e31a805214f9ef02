#include "fuzz/maker.h"

#include <algorithm>

#include "base/half.h"
#include "fuzz/host.h"
#include "graph/quantized.h"
#include "graph/shapes.h"
#include "litert/translate.h"

namespace slipstream::fuzz {
namespace {

using enum DType;

constexpr Index kMostProductsPerElement = 64;

// About how many multiplications a specialised node takes.
Index products(const Graph& graph, const Node& node) {
  const Tensor& result = graph.output(node);
  if (const auto* pool = node.as<ops::Pool>()) return result.count() * pool->window.size[0] * pool->window.size[1];
  const bool has_filter = node.is<ops::Conv2D>() || node.is<ops::DepthwiseConv2D>() || node.is<ops::Conv3D>() ||
                          node.is<ops::TransposeConv2D>() || node.is<ops::FullyConnected>() || node.is<ops::MatMul>();
  if (!has_filter || result.count() == 0) return result.count();
  return result.count() / result.shape.back() * graph.input(node, 1).count();
}

int first_input(Maker& m) {
  Choices& c = m.choices;
  DType type = c.one_of({f32, f32, f32, f32, i8, i8, u8, i16});
  if (c.one_in(12)) type = c.one_of({f16, i32, i32, i64, boolean, f64, u32, i4});
  const Index most = m.most_elements == kMostHostElements ? 96 : c.one_of({3, 7, 7, 14, 14, 24, 40});
  Dims shape = {c.one_of({1, 1, 1, 1, 2, 3}), c.pick(1, most), c.pick(1, most), m.channels()};
  if (c.one_in(8)) shape = {1, c.pick(1, 8 * most), 1, m.channels()};
  if (shape[2] == 1 && c.one_in(2)) std::swap(shape[1], shape[2]);
  if (c.one_in(6)) {
    shape = {};
    for (Index rank = c.pick(0, 6); rank > 0; --rank) shape.push_back(c.one_in(40) ? 0 : c.pick(1, 7));
  }
  while (elements(shape) > m.most_elements / 2) --*std::max_element(shape.begin(), shape.end());
  return m.random(ModelTensor::input, m.encoding(type), shape);
}

}  // namespace

// Most models are small, so that many are tried. Long chains and threads start only on larger ones.
Maker::Maker(Choices& choices)
    : choices(choices),
      most_elements(choices.one_in(48)  ? kMostHostElements
                    : choices.one_in(6) ? 1 << 15
                                        : 1 << 12) {}

Encoding Maker::encoding(DType type) {
  if (!is_narrow_integer(type)) return {type};
  const IntegerRange range = integer_range(type);
  const auto scale = static_cast<float>(choices.pick(8, 71)) / 16 / static_cast<float>(range.max - range.min);
  if (bit_width(type) != 8) return {type, {scale}};
  return {type, {scale, static_cast<int32_t>(range.min) + (choices.one_in(4) ? 0 : choices.small(0, 255))}};
}

Index Maker::channels() {
  if (choices.one_in(2)) return choices.pick(1, 12);
  return choices.one_of({8, 8, 16, 16, 16, 24, 32, 32, 48, 64, 96, 128, 256}) +
         choices.one_of({0, 0, 0, 0, -1, 1, 3, 4});
}

int Maker::tensor(ModelTensor tensor) {
  model.tensors.push_back(std::move(tensor));
  return static_cast<int>(model.tensors.size() - 1);
}

int Maker::random(ModelTensor::Role role, const Encoding& encoding, const Dims& shape, float spread) {
  const DType type = encoding.type;
  const Index count = elements(shape);
  require(count <= most_elements, "a tensor is too large");
  Bytes values(byte_size(type, count));
  const auto fill = [&](const auto& next) {
    auto* first = reinterpret_cast<decltype(next())*>(values.data());
    std::generate_n(first, values.size() / sizeof(next()), next);
  };
  const auto real = [&] { return static_cast<float>(static_cast<int32_t>(choices.noise())) * 0x1p-31F * spread; };
  const auto whole = [&] { return static_cast<int32_t>(real() * 100); };
  if (type == f32 || type == complex64) {
    fill(real);
  } else if (type == f16) {
    fill([&] { return to_half(real()); });
  } else if (type == f64) {
    fill([&] { return double{real()}; });
  } else if (bit_width(type) == 32) {
    fill(whole);
  } else if (bit_width(type) == 64) {
    fill([&] { return int64_t{whole()}; });
  } else {
    fill([&] { return static_cast<uint8_t>(choices.noise() >> (type == boolean ? 31 : 24)); });
  }
  return tensor({type, encoding.quantization, shape, role, std::move(values)});
}

int Maker::operand(const Encoding& encoding, const Dims& wanted) {
  for (const int id : activations) {
    if (type(id) == encoding.type && shape(id) == wanted && choices.one_in(2)) return id;
  }
  return random(choices.one_in(3) ? ModelTensor::input : ModelTensor::constant, encoding, wanted);
}

int Maker::indices(const Dims& shape, Index end) {
  require(elements(shape) <= most_elements, "a tensor is too large");
  std::vector<int32_t> values(elements(shape));
  for (int32_t& value : values) value = static_cast<int32_t>(choices.noise() % std::max<Index>(end, 1));
  const ModelTensor::Role role = choices.one_in(2) ? ModelTensor::input : ModelTensor::constant;
  return tensor({i32, {}, shape, role, bytes_of(values.data(), values.size())});
}

int Maker::integers(const Dims& values, const Dims& shape) {
  const std::vector<int32_t> narrow(values.begin(), values.end());
  return tensor({i32, {}, shape, ModelTensor::constant, bytes_of(narrow.data(), narrow.size())});
}

int Maker::real(float value) { return tensor({f32, {}, {}, ModelTensor::constant, bytes_of(&value)}); }

// The product's own rules find the shapes. Only the results' sizes and the nodes' validity depend on that.
void Maker::infer_shapes(const ModelNode& node) {
  Graph graph;
  graph.tensors.resize(model.tensors.size());
  for (const std::vector<int>* ids : {&node.inputs, &node.outputs, &node.intermediates}) {
    for (const int id : *ids) {
      if (id < 0) continue;
      const ModelTensor& source = model.tensors[id];
      graph[id] = {source.type, source.shape, source.quantization, nullptr, source.role == ModelTensor::state};
      if (source.role == ModelTensor::result || source.sparse) continue;
      graph[id].constant = Constant::borrowing(source.values.data(), source.type, source.shape);
    }
  }
  for (Node& part : litert::translate(ShownNode(node).view, graph)) {
    specialize(graph, part);
    require(
        products(graph, part) <= most_elements * kMostProductsPerElement && graph.output(part).count() <= most_elements,
        "it would take long");
  }
  for (const int id : node.outputs) model.tensors[id].shape = graph[id].shape;
}

std::vector<int> Maker::add(ModelNode node, const std::vector<Encoding>& results) {
  for (const Encoding& result : results) node.outputs.push_back(tensor({result.type, result.quantization}));
  infer_shapes(node);
  for (const int id : node.outputs) activations.push_back(id);
  return model.nodes.emplace_back(std::move(node)).outputs;
}

int Maker::add(std::string_view name, std::vector<int> inputs, const Params& params, const Encoding& result) {
  return add({std::string(name), std::move(inputs), {}, params.bytes}, {result})[0];
}

int Maker::add(std::string_view name, std::vector<int> inputs, const Params& params) {
  const Encoding result = same(inputs[0]);
  return add(name, std::move(inputs), params, result);
}

int Maker::of_rank(int id, int rank) {
  Dims wanted = with_rank(shape(id), rank);
  while (wanted.size() > rank) {
    const int axis = choices.small(0, wanted.size() - 2);
    wanted[axis + 1] *= wanted[axis];
    wanted.erase(axis);
  }
  return wanted == shape(id) ? id : reshaped(id, wanted);
}

int Maker::converted(int id, DType wanted) {
  if (type(id) == wanted) return id;
  const bool from_narrow = is_narrow_integer(type(id)), to_narrow = is_narrow_integer(wanted);
  const bool dequantizes = wanted == f32 && (from_narrow || type(id) == f16);
  const bool quantizes = to_narrow && (from_narrow || type(id) == f32);
  return add(dequantizes ? "DEQUANTIZE" : quantizes ? "QUANTIZE" : "CAST", {id}, {}, encoding(wanted));
}

Model make_model(Choices& choices, std::initializer_list<std::span<const Growth>> families, int most_growths) {
  Maker m(choices);
  int x = first_input(m);
  m.activations = {x};
  int left = choices.small(1, choices.small(1, most_growths));
  for (int attempt = 0; attempt < 3 * most_growths && left > 0; ++attempt) {
    const std::span<const Growth> family = choices.one_of(families);
    const size_t tensors = m.model.tensors.size(), nodes = m.model.nodes.size(), activations = m.activations.size();
    try {
      x = choices.among(family)(m, choices.one_in(5) ? choices.among(m.activations) : x);
      --left;
    } catch (const Error&) {
      m.model.tensors.resize(tensors, {f32});
      m.model.nodes.resize(nodes);
      m.activations.resize(activations);
    }
  }
  // Weights and shapes may also come at run time.
  for (int turn = 0; turn < 3 && choices.one_in(4); ++turn) {
    ModelTensor& tensor = choices.among(m.model.tensors);
    if (tensor.role == ModelTensor::constant && !tensor.sparse) tensor.role = ModelTensor::input;
  }
  return std::move(m.model);
}

}  // namespace slipstream::fuzz
