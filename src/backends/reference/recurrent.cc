// The float and dynamic-range forms of the recurrent operators.
#include <algorithm>
#include <cmath>

#include "backends/reference/kernel.h"
#include "backends/reference/recurrent_integer.h"
#include "graph/sequence.h"

namespace slipstream::reference {
namespace {

using ops::CellActivation;
using ops::Lstm;
using ops::Rnn;
using ops::Svdf;

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

double activate(CellActivation activation, double x) {
  switch (activation) {
    case CellActivation::relu:
      return clamp(x, {.min = 0});
    case CellActivation::relu_n1_to_1:
      return clamp(x, {-1, 1});
    case CellActivation::relu6:
      return clamp(x, {0, 6});
    case CellActivation::tanh:
      return std::tanh(x);
    case CellActivation::logistic:
      return logistic(x);
    default:
      return x;
  }
}

double clip(double value, float bound) { return bound > 0 ? clamp(value, {-bound, bound}) : value; }

// What is left of a row after it has been quantised to 8 bits over its own range.
Reals through_8_bits(const float* x, Index count, bool asymmetric) {
  float low = 0, high = 0;
  for (Index i = 0; i < count; ++i) {
    low = std::min(low, x[i]);
    high = std::max(high, x[i]);
  }
  Reals values(x, x + count);
  if (low == high) return values;
  const float reach = std::max(-low, high);
  const float scale = asymmetric ? static_cast<float>((double{high} - low) / 255) : reach / 127;
  const float inverse = asymmetric ? 1 / scale : 127 / reach;
  const float zero_point = asymmetric ? std::round(-128 - low / scale) : 0;
  for (Index i = 0; i < count; ++i) {
    values[i] = (clamp(std::round(zero_point + x[i] * inverse), {-128, 127}) - zero_point) * scale;
  }
  return values;
}

// A node's operands, with the weights read once as real numbers.
class Cell {
 public:
  Cell(const Operands& o, bool asymmetric) : o_(o), asymmetric_(asymmetric), values_(o.inputs.size()) {
    for (size_t place = 0; place < values_.size(); ++place) {
      if (o.has(place)) values_[place] = read_reals(o.in(place));
    }
  }

  // The operand's values, or zeros if it is absent.
  Reals vector(int place, Index size) const { return o_.has(place) ? values_[place] : Reals(size); }

  // Adds the product of an operand, if it is there, with one row of `x`.
  void add_product(int weights, const float* x, Index row, Reals& sums) const {
    if (!o_.has(weights)) return;
    const Index depth = o_.in(weights).shape[1];
    x += row * depth;
    const Reals input = o_.in(weights).type == DType::i8 ? through_8_bits(x, depth, asymmetric_) : Reals(x, x + depth);
    for (Index i = 0; i < std::ssize(sums); ++i) {
      for (Index k = 0; k < depth; ++k) sums[i] += values_[weights][i * depth + k] * input[k];
    }
  }

 private:
  const Operands& o_;
  bool asymmetric_;
  std::vector<Reals> values_;
};

void normalize(Reals& sums, const Reals& gain) {
  const auto count = static_cast<double>(sums.size());
  double mean = 0, variance = 0;
  for (const double sum : sums) mean += sum / count;
  for (const double sum : sums) variance += (sum - mean) * (sum - mean) / count;
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = (sums[i] - mean) / std::sqrt(variance + 1e-8) * gain[i];
}

void lstm_step(const Lstm& op, const Operands& o, const Cell& weights, Index row, Index member) {
  const Index cells = o.in(Lstm::input_weights + 1).shape[0], outputs = o.out().shape.back();
  float* state = o.in(Lstm::output_state).as<float>() + member * outputs;
  float* cell = o.in(Lstm::cell_state).as<float>() + member * cells;
  const auto gate = [&](int which, CellActivation activation = CellActivation::logistic) {
    Reals sums(cells);
    weights.add_product(Lstm::input_weights + which, o.in().as<float>(), row, sums);
    weights.add_product(Lstm::extra_weights + which, o.in(Lstm::extra_input).as<float>(), row, sums);
    weights.add_product(Lstm::recurrent_weights + which, state, 0, sums);
    const Reals peephole = weights.vector(Lstm::peepholes + which, cells);
    const Reals bias = weights.vector(Lstm::biases + which, cells);
    if (o.has(Lstm::peepholes + which)) {
      for (Index i = 0; i < cells; ++i) sums[i] += peephole[i] * cell[i];
    }
    if (o.has(Lstm::norm_gains + which)) normalize(sums, weights.vector(Lstm::norm_gains + which, cells));
    for (Index i = 0; i < cells; ++i) sums[i] = activate(activation, sums[i] + bias[i]);
    return sums;
  };

  const Reals admit = gate(Lstm::input_gate), forget = gate(Lstm::forget_gate);
  const Reals update = gate(Lstm::cell_gate, op.activation);
  for (Index i = 0; i < cells; ++i) {
    const double added = (o.has(Lstm::input_weights) ? admit[i] : 1 - forget[i]) * update[i];
    cell[i] = static_cast<float>(clip(forget[i] * cell[i] + added, op.cell_clip));
  }
  Reals result = gate(Lstm::output_gate);
  for (Index i = 0; i < cells; ++i) result[i] *= activate(op.activation, cell[i]);
  if (o.has(Lstm::projection)) {
    const std::vector<float> hidden(result.begin(), result.end());
    result = weights.vector(Lstm::projection_bias, outputs);
    weights.add_product(Lstm::projection, hidden.data(), 0, result);
    for (double& value : result) value = clip(value, op.projection_clip);
  }
  std::copy(result.begin(), result.end(), state);
  std::copy(result.begin(), result.end(), o.out().as<float>() + row * outputs);
}

void run(const Lstm& op, const Operands& o) {
  if (o.in().type != DType::f32) return run_integer(op, o);
  const Cell weights(o, op.asymmetric_inputs);
  const SequenceRows rows(op.sequence, o.in().shape);
  for (Index member = 0; member < rows.batch(); ++member) {
    for (Index step = 0; step < rows.steps(); ++step) lstm_step(op, o, weights, rows.row(step, member), member);
  }
}

void run(const ops::BasicLstm& op, const Operands& o) {
  if (o.in().type != DType::f32) return run_integer(op, o);
  const Cell weights(o, false);
  const Index inputs = o.in().shape[1], cells = o.out().shape[1];
  for (Index member = 0; member < o.in().shape[0]; ++member) {
    float* state = o.in(1).as<float>() + member * cells;
    float* cell = o.in(4).as<float>() + member * cells;
    float* joined = o.out(2).as<float>() + member * (inputs + cells);
    std::copy_n(state, cells, std::copy_n(o.in().as<float>() + member * inputs, inputs, joined));
    Reals sums = weights.vector(3, 4 * cells);
    weights.add_product(2, joined, 0, sums);
    std::copy(sums.begin(), sums.end(), o.out(3).as<float>() + member * 4 * cells);
    for (Index i = 0; i < cells; ++i) {
      const double added = logistic(sums[i]) * std::tanh(sums[cells + i]);
      cell[i] = static_cast<float>(logistic(sums[2 * cells + i]) * cell[i] + added);
      state[i] = static_cast<float>(logistic(sums[3 * cells + i]) * std::tanh(cell[i]));
    }
  }
  write_reals(o.out(0), read_reals(o.in(1)));
  write_reals(o.out(1), read_reals(o.in(4)));
}

void run(const Rnn& op, const Operands& o) {
  const Cell weights(o, op.asymmetric_inputs);
  const SequenceRows rows(op.sequence, o.in().shape);
  const Index units = o.out().shape.back();
  for (Index member = 0; member < rows.batch(); ++member) {
    float* state = o.in(Rnn::state).as<float>() + member * units;
    for (Index step = 0; step < rows.steps(); ++step) {
      const Index row = rows.row(step, member);
      Reals sums = weights.vector(Rnn::bias, units);
      weights.add_product(Rnn::weights, o.in().as<float>(), row, sums);
      weights.add_product(Rnn::extra_weights, o.in(Rnn::extra_input).as<float>(), row, sums);
      weights.add_product(Rnn::recurrent_weights, state, 0, sums);
      for (Index i = 0; i < units; ++i) state[i] = static_cast<float>(activate(op.activation, sums[i]));
      std::copy_n(state, units, o.out().as<float>() + row * units);
    }
  }
}

void run(const Svdf& op, const Operands& o) {
  if (o.in().type != DType::f32) return run_integer(op, o);
  const Cell weights(o, op.asymmetric_inputs);
  const Index filters = o.in(Svdf::time_weights).shape[0], memory = o.in(Svdf::time_weights).shape[1];
  const Index units = filters / op.rank;
  const Reals time_weights = weights.vector(Svdf::time_weights, filters * memory);
  for (Index member = 0; member < o.in().shape[0]; ++member) {
    Reals features(filters), sums = weights.vector(Svdf::bias, units);
    weights.add_product(Svdf::feature_weights, o.in().as<float>(), member, features);
    for (Index filter = 0; filter < filters; ++filter) {
      float* history = o.in(Svdf::state).as<float>() + (member * filters + filter) * memory;
      std::rotate(history, history + 1, history + memory);
      history[memory - 1] = static_cast<float>(features[filter]);
      for (Index k = 0; k < memory; ++k) sums[filter / op.rank] += history[k] * time_weights[filter * memory + k];
    }
    float* y = o.out().as<float>() + member * units;
    for (Index i = 0; i < units; ++i) y[i] = static_cast<float>(activate(op.activation, sums[i]));
  }
}

constexpr Kernel kRecurrentKernels[] = {
    kernel<Lstm, run>("lstm"),
    kernel<ops::BasicLstm, run>("basic_lstm"),
    kernel<Rnn, run>("rnn"),
    kernel<Svdf, run>("svdf"),
};

}  // namespace

std::span<const Kernel> recurrent_kernels() { return kRecurrentKernels; }

}  // namespace slipstream::reference
