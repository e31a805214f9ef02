// Cells with constant weights, and what an LSTM and an RNN do with the sums that recurrence.h gives them.
#include <algorithm>
#include <cmath>

#include "backends/cpu/families.h"
#include "backends/cpu/recurrent/recurrence.h"
#include "backends/cpu/recurrent/svdf.h"
#include "kernels/recurrent.h"

namespace slipstream::cpu {
namespace {

using kernels::multiplier_for;
using ops::Lstm;
using ops::Rnn;

// The operator's gates in the kernels' order.
constexpr int kGateOrder[] = {Lstm::forget_gate, Lstm::cell_gate, Lstm::output_gate, Lstm::input_gate};

template <class T>
T* as(std::byte* bytes) {
  return reinterpret_cast<T*>(bytes);
}
template <class T>
const T* as(const std::byte* bytes) {
  return reinterpret_cast<const T*>(bytes);
}

kernels::CellActivation activation_for(ops::CellActivation activation) {
  using Kind = kernels::CellActivation::Kind;
  switch (activation) {
    case ops::CellActivation::relu:
      return {.min = 0};
    case ops::CellActivation::relu_n1_to_1:
      return {Kind::clamp, -1, 1};
    case ops::CellActivation::relu6:
      return {Kind::clamp, 0, 6};
    case ops::CellActivation::tanh:
      return {Kind::tanh};
    case ops::CellActivation::logistic:
      return {Kind::logistic};
    default:
      return {};
  }
}

// The stored bounds of a clip, which as in LiteRT ignores the zero point.
IntegerRange clip_range(float clip, const Tensor& tensor) {
  const IntegerRange range = integer_range(tensor.type);
  const auto steps = static_cast<Index>(std::min(clip / tensor.quantization.scale, static_cast<float>(range.max)));
  return steps > 0 ? IntegerRange{-steps, steps} : range;
}

class LstmPlanner {
 public:
  LstmPlanner(const Builder& builder, const Node& node)
      : builder_(builder),
        node_(node),
        op_(*node.as<Lstm>()),
        gates_(node.has_input(Lstm::input_weights) ? 4 : 3),
        cells_(operand(Lstm::input_weights + kGateOrder[0]).shape[0]),
        normalized_(has_group(Lstm::norm_gains)),
        // Before a projection LiteRT subtracts the zero point.
        hidden_zero_(node.has_input(Lstm::projection) ? -op_.hidden_zero_point : op_.hidden_zero_point) {}

  Recurrence plan() const {
    const auto zero_point = [&](int place) { return operand(place).quantization.zero_point; };
    Recurrence recurrence{
        {op_.sequence, operand(Lstm::input).shape},
        matrix(group(Lstm::input_weights), normalized_ ? Ids{} : group(Lstm::biases), zero_point(Lstm::input)),
        matrix(group(Lstm::recurrent_weights), {}, zero_point(Lstm::output_state))};
    if (node_.has_input(Lstm::extra_input)) recurrence.extra_weights.emplace(matrix(group(Lstm::extra_weights), {}, 0));
    if (node_.has_input(Lstm::projection)) {
      const Ids bias = node_.has_input(Lstm::projection_bias) ? Ids{node_.inputs[Lstm::projection_bias]} : Ids{};
      recurrence.projection.emplace(matrix({node_.inputs[Lstm::projection]}, bias, hidden_zero_));
    }
    if (operand(Lstm::input).type == DType::f32) {
      add_float_cell(recurrence);
    } else {
      add_integer_cell(recurrence);
    }
    return recurrence;
  }

 private:
  using Ids = std::vector<TensorId>;

  // The cell's vectors, each with the values of all gates in a row, or empty.
  template <class T>
  struct Vectors {
    std::vector<T> peepholes, gains, biases;

    template <class Cell>
    void lend_to(Cell& cell) const {
      if (!peepholes.empty()) cell.peepholes = peepholes.data();
      if (!gains.empty()) cell.gains = gains.data();
      cell.biases = biases.data();
    }
  };

  const Tensor& operand(int place) const { return builder_.graph.input(node_, place); }
  float scale(int place) const { return node_.has_input(place) ? operand(place).quantization.scale : 0; }
  bool has_group(int first) const { return node_.has_input(first + Lstm::forget_gate); }

  Ids group(int first) const {
    Ids ids;
    for (int gate = 0; gate < gates_; ++gate) ids.push_back(node_.inputs[first + kGateOrder[gate]]);
    return ids;
  }

  GateMatrix matrix(const Ids& parts, const Ids& biases, int32_t zero_point) const {
    return {builder_, parts, biases, {operand(Lstm::input).type, zero_point, op_.asymmetric_inputs}};
  }

  // Real numbers as float, or stored ones as int32.
  template <class T>
  std::vector<T> joined(int first) const {
    if (!has_group(first)) return {};
    std::vector<T> values;
    for (const TensorId id : group(first)) {
      for (Index i = 0; i < cells_; ++i) values.push_back(id == kNoTensor ? 0 : value_at<T>(builder_.graph[id], i));
    }
    values.resize(values.size() + kernels::kColumnSlack);
    return values;
  }

  template <class T>
  static T value_at(const Tensor& tensor, Index i) {
    if (tensor.type == DType::f32) return static_cast<T>(tensor.constant->as<float>()[i]);
    const auto stored = static_cast<T>(integer_at(tensor.constant->data(), tensor.type, i));
    if constexpr (std::is_integral_v<T>) {
      return stored;
    } else {
      return stored * tensor.quantization.scale;
    }
  }

  template <class T>
  std::shared_ptr<const Vectors<T>> vectors() const {
    return std::make_shared<const Vectors<T>>(Vectors<T>{joined<T>(Lstm::peepholes), joined<T>(Lstm::norm_gains),
                                                         normalized_ ? joined<T>(Lstm::biases) : std::vector<T>{}});
  }

  void add_float_cell(Recurrence& recurrence) const {
    const kernels::RecurrentKernels* kernels = builder_.kernels.recurrent;
    const auto bound = [](float clip) { return clip > 0 ? clip : INFINITY; };
    kernels::FloatLstm cell{cells_, gates_ == 3, activation_for(op_.activation), bound(op_.cell_clip)};
    const auto owner = vectors<float>();
    owner->lend_to(cell);
    recurrence.update = [kernels, cell, owner](const Frame& frame, Index member, std::byte* from_input,
                                               const std::byte* from_state, std::byte* result) {
      kernels->float_lstm(cell, as<float>(from_input), as<float>(from_state),
                          frame.state<float>(Recurrence::cell) + member * cell.cells, as<float>(result));
    };
    recurrence.finish = [clip = bound(op_.projection_clip), count = builder_.graph.output(node_).shape.back()](
                            const std::byte* sums, std::byte* state) {
      for (Index i = 0; i < count; ++i) as<float>(state)[i] = std::clamp(as<float>(sums)[i], -clip, clip);
    };
  }

  kernels::IntegerLstm::GateScales gate_scales(int gate, int cell_exponent) const {
    const float unit = op_.gate_scales[gate], gain = scale(Lstm::norm_gains + gate);
    return {multiplier_for(scale(Lstm::input_weights + gate) * scale(Lstm::input) / unit),
            multiplier_for(scale(Lstm::recurrent_weights + gate) * scale(Lstm::output_state) / unit),
            multiplier_for(std::ldexp(scale(Lstm::peepholes + gate), cell_exponent) / unit),
            multiplier_for(gain * 4096.0), static_cast<int32_t>(std::clamp(10000 * gain, 1.0F, 0x1p30F))};
  }

  void add_integer_cell(Recurrence& recurrence) const {
    const kernels::RecurrentKernels* kernels = builder_.kernels.recurrent;
    const auto exponent = static_cast<int>(std::lround(std::log2(scale(Lstm::cell_state))));
    const IntegerRange range = clip_range(op_.cell_clip, operand(Lstm::cell_state));
    kernels::IntegerLstm cell{.cells = cells_,
                              .coupled = gates_ == 3,
                              .cell_integer_bits = 15 + exponent,
                              .cell_min = static_cast<int32_t>(range.min),
                              .cell_max = static_cast<int32_t>(range.max),
                              .hidden = multiplier_for(0x1p-30F / op_.hidden_scale),
                              .hidden_zero = hidden_zero_};
    for (int gate = 0; gate < gates_; ++gate) cell.gates[gate] = gate_scales(kGateOrder[gate], exponent);
    const auto owner = vectors<int32_t>();
    owner->lend_to(cell);
    recurrence.update = [kernels, cell, owner](const Frame& frame, Index member, std::byte* from_input,
                                               const std::byte* from_state, std::byte* result) {
      kernels->integer_lstm(cell, as<int32_t>(from_input), as<int32_t>(from_state),
                            frame.state<int16_t>(Recurrence::cell) + member * cell.cells, as<int8_t>(result));
    };

    const Tensor& output = builder_.graph.output(node_);
    const IntegerRange clip = clip_range(op_.projection_clip, output);
    const kernels::IntegerProjection projection{
        multiplier_for(scale(Lstm::projection) * op_.hidden_scale / scale(Lstm::output_state)),
        operand(Lstm::output_state).quantization.zero_point, static_cast<int32_t>(clip.min),
        static_cast<int32_t>(clip.max)};
    recurrence.finish = [kernels, projection, count = output.shape.back()](const std::byte* sums, std::byte* state) {
      kernels->integer_projection(projection, as<int32_t>(sums), count, as<int8_t>(state));
    };
  }

  const Builder& builder_;
  const Node& node_;
  const Lstm& op_;
  int gates_;
  Index cells_;
  bool normalized_;
  int32_t hidden_zero_;
};

Recurrence plan_rnn(const Builder& builder, const Node& node) {
  const Rnn& op = *node.as<Rnn>();
  const auto matrix = [&](int place, const std::vector<TensorId>& bias = {}) {
    return GateMatrix(builder, {node.inputs[place]}, bias, {DType::f32, 0, op.asymmetric_inputs});
  };
  Recurrence recurrence{{op.sequence, builder.graph.input(node).shape},
                        matrix(Rnn::weights, {node.inputs[Rnn::bias]}),
                        matrix(Rnn::recurrent_weights)};
  if (node.has_input(Rnn::extra_input)) recurrence.extra_weights.emplace(matrix(Rnn::extra_weights));
  recurrence.update = [kernel = builder.kernels.recurrent->rnn, activation = activation_for(op.activation),
                       units = recurrence.state_weights.columns()](const Frame&, Index /*member*/,
                                                                   std::byte* from_input, const std::byte* from_state,
                                                                   std::byte* result) {
    kernel(activation, as<float>(from_input), as<float>(from_state), units, as<float>(result));
  };
  return recurrence;
}

// The node's places for each operand of its step; none if it is not recurrent.
std::vector<size_t> step_operands(const Node& node) {
  if (node.is<Lstm>()) return {Lstm::input, Lstm::extra_input, Lstm::output_state, Lstm::cell_state};
  if (node.is<Rnn>()) return {Rnn::input, Rnn::extra_input, Rnn::state};
  if (node.is<ops::Svdf>()) return {ops::Svdf::input, ops::Svdf::state};
  return {};
}

bool accepts(const Graph& graph, const Node& node) {
  const std::vector<size_t> operands = step_operands(node);
  if (operands.empty()) return false;
  for (size_t place = 0; place < node.inputs.size(); ++place) {
    if (!node.has_input(place) || std::find(operands.begin(), operands.end(), place) != operands.end()) continue;
    if (!graph.input(node, place).constant || graph.input(node, place).count() == 0) return false;
  }
  return true;
}

Step make_cell_step(const Builder& builder, const Node& node) {
  if (const auto* op = node.as<ops::Svdf>()) return make_svdf_step(builder, node, activation_for(op->activation));
  return node.is<Lstm>() ? make_recurrent_step(builder, "lstm", LstmPlanner(builder, node).plan())
                         : make_recurrent_step(builder, "rnn", plan_rnn(builder, node));
}

void build(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts(builder.graph, node)) return;
  Step step = make_cell_step(builder, node);
  for (const size_t place : step_operands(node)) step.inputs.push_back(node.inputs[place]);
  step.outputs = node.outputs;
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kRecurrentFamily = {accepts, build};

}  // namespace slipstream::cpu
