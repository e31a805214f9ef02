// The greatest of some values is still the greatest after a function that never falls, and after its rounding. So an
// activation or a normalisation before a max pool can wait for it, and then has a fraction of the pixels.
#include <algorithm>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"
#include "graph/quantized.h"

namespace slipstream::passes {
namespace {

constexpr size_t kMostWaitingNodes = 8;

bool has_one_real_scale(const Tensor& tensor) {
  return tensor.type == DType::f32 || (is_quantized(tensor) && !is_packed(tensor.type) && !tensor.quantization.varying);
}

bool never_falls(const ops::Unary& unary) {
  using enum ops::Unary::Kind;
  return unary.kind == logistic || unary.kind == tanh || unary.kind == elu ||
         (unary.kind == leaky_relu && unary.alpha >= 0);
}

bool has_no_negative_value(const Tensor& constant) {
  const Constant& values = *constant.constant;
  for (Index i = 0; i < constant.count(); ++i) {
    const bool is_at_least_zero = constant.type == DType::f32
                                      ? values.as<float>()[i] >= 0
                                      : integer_at(values.data(), constant.type, i) >= constant.quantization.zero_point;
    if (!is_at_least_zero) return false;
  }
  return true;
}

// The position of the operand with which the result never falls, in the same way at every pixel.
std::optional<int> rising_operand(const Rewriter& graph, const Node& node) {
  using enum ops::Binary::Kind;
  if (node.is<ops::Clamp>() || node.is<ops::Convert>()) return 0;
  if (const auto* unary = node.as<ops::Unary>()) return never_falls(*unary) ? std::optional(0) : std::nullopt;
  const auto* binary = node.as<ops::Binary>();
  if (binary == nullptr) return std::nullopt;
  const int position = graph[node.inputs[0]].constant ? 1 : 0;
  const Tensor& other = graph[node.inputs[1 - position]];
  if (!other.constant || !has_one_real_scale(other) || (other.count() != 1 && other.count() != other.shape.back()))
    return std::nullopt;
  const bool shifts = binary->kind == add || (binary->kind == sub && position == 0);
  const bool scales = binary->kind == mul || (binary->kind == prelu && position == 0);
  return shifts || (scales && has_no_negative_value(other)) ? std::optional(position) : std::nullopt;
}

// A node, and the position of its operand that varies.
using Waiting = std::pair<const Node*, int>;

// Back ends apply shifts, scales and rectifiers to a float layer's sums in registers, which costs less than a later
// pass.
bool end_a_float_layer(const Rewriter& graph, TensorId sums, const std::vector<Waiting>& functions) {
  const Node* layer = graph[sums].type == DType::f32 && graph.has_one_reader(sums) ? graph.producer(sums) : nullptr;
  const auto is_open = [](const auto* op) { return op != nullptr && op->activation == ops::Clamp{}; };
  const auto is_cheap = [](const Waiting& function) {
    const auto* unary = function.first->as<ops::Unary>();
    return unary == nullptr || unary->kind == ops::Unary::leaky_relu;
  };
  return layer != nullptr &&
         (is_open(layer->as<ops::Conv2D>()) || is_open(layer->as<ops::DepthwiseConv2D>()) ||
          is_open(layer->as<ops::Binary>())) &&
         std::all_of(functions.begin(), functions.end(), is_cheap);
}

bool hasten(Rewriter& graph, const Node& node) {
  const auto* pool = node.as<ops::Pool>();
  if (pool == nullptr || pool->kind != ops::Pool::max || pool->activation != ops::Clamp{}) return false;
  const TensorId output = node.outputs[0];
  TensorId value = node.inputs[0];
  if (graph.shape(value).size() != 4 || !has_one_real_scale(graph[value]) || !graph.same_encoding(value, output) ||
      graph.count(output) == 0 || 2 * graph.count(output) > graph.count(value)) {
    return false;
  }

  std::vector<Waiting> waiting;
  while (waiting.size() < kMostWaitingNodes && graph.has_one_reader(value) && graph.producer(value) != nullptr) {
    const Node& producer = *graph.producer(value);
    const std::optional<int> position = rising_operand(graph, producer);
    if (!position) break;
    const Tensor& operand = graph[producer.inputs[*position]];
    // Every back end pools bytes, and sooner than anything wider.
    const bool pools_as_well = operand.type == graph[value].type || byte_size(operand.type) == 1;
    if (operand.constant || !has_one_real_scale(operand) || operand.shape != graph.shape(value) || !pools_as_well)
      break;
    waiting.emplace_back(&producer, *position);
    value = producer.inputs[*position];
  }
  if (waiting.empty() || end_a_float_layer(graph, value, waiting)) return false;

  const Dims shape = graph.shape(output);
  value = graph.emit(node.op, {value}, value, shape);
  for (auto each = waiting.rbegin(); each != waiting.rend(); ++each) {
    const auto [function, position] = *each;
    std::vector<TensorId> inputs = function->inputs;
    inputs[position] = value;
    value = graph.emit(function->op, std::move(inputs), function->outputs[0], shape);
  }
  graph.replace(output, value);
  return true;
}

}  // namespace

void hasten_max_pools(Graph& graph) { rewrite_if_any<ops::Pool>(graph, hasten); }

}  // namespace slipstream::passes
