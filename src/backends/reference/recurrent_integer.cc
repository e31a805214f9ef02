#include "backends/reference/recurrent_integer.h"

#include <algorithm>
#include <cmath>

#include "backends/reference/fixed_point.h"
#include "graph/sequence.h"

namespace slipstream::reference {
namespace {

using fixed::rescale;
using fixed::saturate16;
using fixed::shift_right;
using ops::Lstm;
using ops::Svdf;

Index saturate8(Index value) { return std::clamp<Index>(value, INT8_MIN, INT8_MAX); }

// One row of `weights` times x - zero_point.
Index dot(const Array& weights, Index row, const int8_t* x, Index zero_point) {
  const Index depth = weights.shape[1];
  Index sum = 0;
  for (Index k = 0; k < depth; ++k) sum += weights.as<int8_t>()[row * depth + k] * (x[k] - zero_point);
  return sum;
}

// Keeps the value within a real bound, if there is one. As in LiteRT, the zero point plays no part.
Index clip(Index value, float bound, float scale, float largest) {
  const auto steps = static_cast<Index>(std::min(bound / scale, largest));
  return steps > 0 ? std::clamp(value, -steps, steps) : value;
}

// To Q3. The mean and the normalised values have 10 more fraction bits than the sums.
void normalize(Integers& sums, const Array& gain, const Array& bias) {
  const Index count = std::ssize(sums);
  Index total = 0, squares = 0;
  for (const Index sum : sums) {
    total += sum;
    squares += sum * sum;
  }
  const Index mean = total * 1024 / count;
  const Index variance = (squares * ((1 << 20) / count) - mean * mean) / (1 << 20);
  const float scale = gain.quantization.scale;
  const double spread = variance >= 1 ? static_cast<double>(variance) : std::max(std::floor(10000 * scale), 1.0F);
  for (Index i = 0; i < count; ++i) {
    const Index normal = rescale(1024 * sums[i] - mean, 1 / std::sqrt(spread));
    sums[i] =
        saturate16(rescale(shift_right(normal * gain.as<int16_t>()[i] + bias.as<int32_t>()[i], 10), scale * 4096.0));
  }
}

// One member of the batch, at one step.
class IntegerLstmStep {
 public:
  IntegerLstmStep(const Lstm& op, const Operands& o, Index row, Index member)
      : op_(op),
        o_(o),
        cells_(o.in(Lstm::input_weights + 1).shape[0]),
        outputs_(o.out().shape.back()),
        cell_exponent_(static_cast<int>(std::lround(std::log2(scale(Lstm::cell_state))))),
        x_(o.in().as<int8_t>() + row * o.in().shape.back()),
        state_(o.in(Lstm::output_state).as<int8_t>() + member * outputs_),
        cell_(o.in(Lstm::cell_state).as<int16_t>() + member * cells_),
        y_(o.out().as<int8_t>() + row * outputs_) {}

  void run() const {
    const Integers forget = gate(Lstm::forget_gate), update = gate(Lstm::cell_gate);
    const Integers admit = o_.has(Lstm::input_weights) ? gate(Lstm::input_gate) : Integers{};
    for (Index i = 0; i < cells_; ++i) {
      const Index added =
          shift_right((admit.empty() ? fixed::kOne - forget[i] : admit[i]) * update[i], 30 + cell_exponent_);
      const Index cell = saturate16(shift_right(forget[i] * cell_[i], 15) + added);
      cell_[i] = static_cast<int16_t>(clip(cell, op_.cell_clip, scale(Lstm::cell_state), INT16_MAX));
    }
    const Integers reveal = gate(Lstm::output_gate);
    // Before a projection LiteRT subtracts the zero point, and adds it again in the product.
    const Index zero_point = o_.has(Lstm::projection) ? -op_.hidden_zero_point : op_.hidden_zero_point;
    std::vector<int8_t> hidden(cells_);
    for (Index i = 0; i < cells_; ++i) {
      const Index product = reveal[i] * fixed::tanh(cell_[i], 15 + cell_exponent_);
      hidden[i] = static_cast<int8_t>(saturate8(rescale(product, 0x1p-30F / op_.hidden_scale) + zero_point));
    }
    for (Index i = 0; i < outputs_; ++i) {
      state_[i] = y_[i] = o_.has(Lstm::projection) ? project(i, hidden.data(), zero_point) : hidden[i];
    }
  }

 private:
  float scale(int place) const { return o_.in(place).quantization.scale; }
  Index zero_point(int place) const { return o_.in(place).quantization.zero_point; }

  // In Q0.
  Integers gate(int gate) const {
    const int input_weights = Lstm::input_weights + gate, recurrent_weights = Lstm::recurrent_weights + gate;
    const int peephole = Lstm::peepholes + gate, gain = Lstm::norm_gains + gate, bias = Lstm::biases + gate;
    const float unit = op_.gate_scales[gate];
    Integers sums(cells_);
    for (Index i = 0; i < cells_; ++i) {
      const auto add = [&](Index term, float factor) { sums[i] = saturate16(sums[i] + rescale(term, factor / unit)); };
      add(dot(o_.in(input_weights), i, x_, zero_point(Lstm::input)) + (o_.has(gain) ? 0 : o_.in(bias).as<int32_t>()[i]),
          scale(input_weights) * scale(Lstm::input));
      add(dot(o_.in(recurrent_weights), i, state_, zero_point(Lstm::output_state)),
          scale(recurrent_weights) * scale(Lstm::output_state));
      if (o_.has(peephole)) {
        add(Index{o_.in(peephole).as<int16_t>()[i]} * cell_[i], std::ldexp(scale(peephole), cell_exponent_));
      }
    }
    if (o_.has(gain)) normalize(sums, o_.in(gain), o_.in(bias));
    for (Index& sum : sums) sum = gate == Lstm::cell_gate ? fixed::tanh(sum, 3) : fixed::logistic(sum);
    return sums;
  }

  int8_t project(Index output, const int8_t* hidden, Index hidden_zero_point) const {
    Index sum = dot(o_.in(Lstm::projection), output, hidden, hidden_zero_point);
    if (o_.has(Lstm::projection_bias)) sum += o_.in(Lstm::projection_bias).as<int32_t>()[output];
    const float factor = scale(Lstm::projection) * op_.hidden_scale / scale(Lstm::output_state);
    const Index result = saturate8(rescale(sum, factor) + zero_point(Lstm::output_state));
    return static_cast<int8_t>(clip(result, op_.projection_clip, o_.out().quantization.scale, INT8_MAX));
  }

  const Lstm& op_;
  const Operands& o_;
  Index cells_, outputs_;
  int cell_exponent_;
  const int8_t* x_;
  int8_t* state_;
  int16_t* cell_;
  int8_t* y_;
};

}  // namespace

void run_integer(const Lstm& op, const Operands& o) {
  const SequenceRows rows(op.sequence, o.in().shape);
  for (Index member = 0; member < rows.batch(); ++member) {
    for (Index step = 0; step < rows.steps(); ++step) IntegerLstmStep(op, o, rows.row(step, member), member).run();
  }
}

// Inputs and outputs are 128 + 128 x, the sums Q3 and the cell Q4, whatever their tensors say.
void run_integer(const ops::BasicLstm& /*op*/, const Operands& o) {
  const Index batch = o.in().shape[0], inputs = o.in().shape[1], cells = o.out().shape[1], depth = inputs + cells;
  const Array &weights = o.in(2), &bias = o.in(3);
  for (Index member = 0; member < batch; ++member) {
    uint8_t* state = o.in(1).as<uint8_t>() + member * cells;
    int16_t* cell = o.in(4).as<int16_t>() + member * cells;
    uint8_t* joined = o.out(2).as<uint8_t>() + member * depth;
    int16_t* sums = o.out(3).as<int16_t>() + member * 4 * cells;
    std::copy_n(state, cells, std::copy_n(o.in().as<uint8_t>() + member * inputs, inputs, joined));
    for (Index row = 0; row < 4 * cells; ++row) {
      Index sum = bias.as<int32_t>()[row];
      for (Index k = 0; k < depth; ++k) {
        sum += Index{joined[k] - 128} * (weights.as<uint8_t>()[row * depth + k] - weights.quantization.zero_point);
      }
      sums[row] = static_cast<int16_t>(saturate16(rescale(sum, 4096 * bias.quantization.scale)));
    }
    for (Index i = 0; i < cells; ++i) {
      const Index added = fixed::multiply(fixed::logistic(sums[i]), fixed::tanh(sums[cells + i], 3));
      const Index kept = fixed::multiply(fixed::logistic(sums[2 * cells + i]), cell[i]);
      cell[i] = static_cast<int16_t>(saturate16(shift_right(added, 4) + kept));
      const Index result =
          fixed::multiply(fixed::logistic(sums[3 * cells + i]), fixed::tanh(saturate16(2 * Index{cell[i]}), 3));
      state[i] = static_cast<uint8_t>(128 + saturate8(shift_right(result, 8)));
    }
  }
  write_integers(o.out(0), read_integers(o.in(1)));
  write_integers(o.out(1), read_integers(o.in(4)));
}

void run_integer(const Svdf& op, const Operands& o) {
  const Array &x = o.in(), &features = o.in(Svdf::feature_weights), &time = o.in(Svdf::time_weights);
  const Array& state = o.in(Svdf::state);
  const Index filters = time.shape[0], memory = time.shape[1], units = filters / op.rank;
  const float to_state = x.quantization.scale * features.quantization.scale / state.quantization.scale;
  const float to_output = state.quantization.scale * time.quantization.scale / o.out().quantization.scale;
  Integers sums(o.out().count());
  for (Index i = 0; i < x.shape[0] * filters; ++i) {
    const Index member = i / filters, filter = i % filters;
    int16_t* history = state.as<int16_t>() + i * memory;
    std::rotate(history, history + 1, history + memory);
    const Index feature = dot(features, filter, x.as<int8_t>() + member * x.shape[1], x.quantization.zero_point);
    history[memory - 1] = static_cast<int16_t>(saturate16(rescale(feature, to_state)));
    for (Index k = 0; k < memory; ++k) sums[i / op.rank] += Index{history[k]} * time.as<int16_t>()[filter * memory + k];
  }
  for (Index i = 0; i < std::ssize(sums); ++i) {
    const Index bias = o.has(Svdf::bias) ? o.in(Svdf::bias).as<int32_t>()[i % units] : 0;
    sums[i] = saturate8(rescale(sums[i] + bias, to_output) + o.out().quantization.zero_point);
  }
  write_integers(o.out(), sums);
}

}  // namespace slipstream::reference
