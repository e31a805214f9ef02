#include "kernels/recurrent.h"

#include "kernels/isa/fixed_point.h"
#include "kernels/simd/math.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

SLIPSTREAM_INLINE F32 activate(const CellActivation& activation, F32 x) {
  if (activation.kind == CellActivation::tanh) return tanh(x);
  return activation.kind == CellActivation::logistic ? logistic(x)
                                                     : clamp(x, splat(activation.min), splat(activation.max));
}

void rnn(const CellActivation& activation, const float* from_input, const float* from_state, Index count, float* y) {
  for_each_vector(count, [&](Index i, auto... rest) {
    store(y + i, activate(activation, load(from_input + i) + load(from_state + i)), rest...);
  });
}

// The cell's new value, from a function that gives each gate's sum.
template <class Sum>
SLIPSTREAM_INLINE F32 updated_cell(const FloatLstm& lstm, F32 cell, Sum sum) {
  const F32 forget = logistic(sum(kForgetGate)), admit = lstm.coupled ? 1.0F - forget : logistic(sum(kInputGate));
  return clamp(fma(forget, cell, admit * activate(lstm.activation, sum(kCellGate))), splat(-lstm.clip),
               splat(lstm.clip));
}

void normalize(float* sums, const float* gains, const float* biases, Index count) {
  F32 total = {}, squares = {};
  for_each_vector(count, [&](Index i, auto... rest) { total += load(sums + i, rest...); });
  const float mean = sum_lanes(total) / static_cast<float>(count);
  for (Index i = 0; i < count; i += kLanes) {
    const F32 offset = lane_numbers() < static_cast<int32_t>(count - i) ? load(sums + i) - mean : F32{};
    squares = fma(offset, offset, squares);
  }
  const F32 scale = 1.0F / sqrt(splat(sum_lanes(squares) / static_cast<float>(count) + 1e-8F));
  for_each_vector(count, [&](Index i, auto... rest) {
    store(sums + i, fma((load(sums + i) - mean) * scale, load(gains + i), load(biases + i)), rest...);
  });
}

// Completes a gate's sums in place.
void gather_gate(const FloatLstm& lstm, int gate, float* sums, const float* from_state, const float* cell) {
  const Index first = gate * lstm.cells;
  for_each_vector(lstm.cells, [&](Index i, auto... rest) {
    F32 sum = load(sums + first + i) + load(from_state + first + i);
    if (lstm.peepholes != nullptr && gate != kCellGate)
      sum = fma(load(lstm.peepholes + first + i), load(cell + i, rest...), sum);
    store(sums + first + i, sum, rest...);
  });
  if (lstm.gains != nullptr) normalize(sums + first, lstm.gains + first, lstm.biases + first, lstm.cells);
}

// With peepholes or norms, the output gate must wait for the whole of the new cell.
void lstm_gate_by_gate(const FloatLstm& lstm, float* sums, const float* from_state, float* cell, float* hidden) {
  const Index cells = lstm.cells;
  for (int gate = 0; gate < (lstm.coupled ? 3 : 4); ++gate) {
    if (gate != kOutputGate) gather_gate(lstm, gate, sums, from_state, cell);
  }
  for_each_vector(cells, [&](Index i, auto... rest) {
    const auto sum = [&](int gate) { return load(sums + gate * cells + i); };
    store(cell + i, updated_cell(lstm, load(cell + i, rest...), sum), rest...);
  });
  gather_gate(lstm, kOutputGate, sums, from_state, cell);
  for_each_vector(cells, [&](Index i, auto... rest) {
    const F32 reveal = logistic(load(sums + kOutputGate * cells + i));
    store(hidden + i, reveal * activate(lstm.activation, load(cell + i, rest...)), rest...);
  });
}

// Two passes, since a short chain of functions overlaps with the next vector's where a long one would not.
[[gnu::flatten]] void plain_lstm(const FloatLstm lstm, float* sums, const float* from_state, float* cell,
                                 float* hidden) {
  const Index cells = lstm.cells;
  const auto sum = [&](int gate, Index i) {
    return load(sums + gate * cells + i) + load(from_state + gate * cells + i);
  };
  F32 last = {};  // A partial vector would be slow to load again.
  for_each_vector(cells, [&](Index i, auto... rest) {
    last = updated_cell(lstm, load(cell + i, rest...), [&](int gate) { return sum(gate, i); });
    store(cell + i, last, rest...);
  });
  for_each_vector(cells, [&](Index i, auto... rest) {
    const F32 value = sizeof...(rest) == 0 ? load(cell + i) : last;
    store(hidden + i, logistic(sum(kOutputGate, i)) * activate(lstm.activation, value), rest...);
  });
}

void float_lstm(const FloatLstm& lstm, float* from_input, const float* from_state, float* cell, float* hidden) {
  if (lstm.peepholes == nullptr && lstm.gains == nullptr) return plain_lstm(lstm, from_input, from_state, cell, hidden);
  lstm_gate_by_gate(lstm, from_input, from_state, cell, hidden);
}

// To Q3. The mean and the normalised values have 10 more fraction bits than the sums.
void normalize(int32_t* sums, const int32_t* gains, const int32_t* biases, Index count,
               const IntegerLstm::GateScales& scales) {
  int64_t total = 0, squares = 0;
  for (Index i = 0; i < count; ++i) {
    total += sums[i];
    squares += int64_t{sums[i]} * sums[i];
  }
  const int64_t mean = total * 1024 / count, variance = (squares * ((1 << 20) / count) - mean * mean) / (1 << 20);
  const Multiplier inverse =
      multiplier_for(1 / __builtin_sqrt(static_cast<double>(variance >= 1 ? variance : scales.least_variance)));
  for_each_vector(count, [&](Index i, auto... rest) {
    const I32 normal = fixed::rescale(1024 * load_ints(sums + i, rest...) - static_cast<int32_t>(mean), inverse);
    const I32 scaled = as<I32>(as<U32>(normal) * as<U32>(load_ints(gains + i)) + as<U32>(load_ints(biases + i)));
    store_ints(sums + i, fixed::saturate(fixed::rescale(fixed::shift_right(scaled, 10), scales.gain)), rest...);
  });
}

// Replaces values that fit 16 bits by a function of them. Two vectors share one of shorts, in any order.
SLIPSTREAM_INLINE void squash(int32_t* values, Index count, auto function) {
  const auto of_both = [&](I32& low, I32& high) SLIPSTREAM_INLINE_LAMBDA {
    const I32 both = as<I32>(function(as<I16>((as<U32>(low) & UINT16_MAX) | as<U32>(high) << 16)));
    low = as<I32>(as<U32>(both) << 16) >> 16;
    high = both >> 16;
  };
  for (Index i = 0; i < count; i += 2 * kLanes) {
    const Index first = least<Index>(count - i, kLanes), second = least<Index>(count - i - first, kLanes);
    I32 low = load_ints(values + i), high = second > 0 ? load_ints(values + i + kLanes) : I32{};
    of_both(low, high);
    first == kLanes ? store_ints(values + i, low) : store_ints(values + i, low, first);
    second == kLanes ? store_ints(values + i + kLanes, high) : store_ints(values + i + first, high, second);
  }
}

void squash_by_tanh(int32_t* values, Index count, int integer_bits) {
  squash(values, count, [=](I16 x) SLIPSTREAM_INLINE_LAMBDA { return fixed::tanh(x, integer_bits); });
}

// Replaces a gate's sums from the input by the gate's value in Q0.
void open_gate(const IntegerLstm& lstm, int gate, int32_t* from_input, const int32_t* from_state, const int16_t* cell) {
  const Index first = gate * lstm.cells;
  const IntegerLstm::GateScales scales = lstm.gates[gate];
  int32_t* const sums = from_input + first;
  for_each_vector(lstm.cells, [&](Index i, auto... rest) {
    I32 sum = fixed::saturate(fixed::rescale(load_ints(sums + i), scales.input));
    sum = fixed::saturate(sum + fixed::rescale(load_ints(from_state + first + i), scales.recurrent));
    if (lstm.peepholes != nullptr) {
      const I32 product = load_ints(lstm.peepholes + first + i) * load_ints(cell + i, rest...);
      sum = fixed::saturate(sum + fixed::rescale(product, scales.peephole));
    }
    store_ints(sums + i, sum, rest...);
  });
  if (lstm.gains != nullptr) normalize(sums, lstm.gains + first, lstm.biases + first, lstm.cells, scales);
  if (gate == kCellGate) return squash_by_tanh(sums, lstm.cells, 3);
  squash(sums, lstm.cells, [](I16 x) SLIPSTREAM_INLINE_LAMBDA { return fixed::logistic(x); });
}

void integer_lstm(const IntegerLstm& lstm, int32_t* from_input, const int32_t* from_state, int16_t* cell,
                  int8_t* hidden) {
  for (int gate = 0; gate < (lstm.coupled ? 3 : 4); ++gate) {
    if (gate != kOutputGate) open_gate(lstm, gate, from_input, from_state, cell);
  }
  int32_t* const squashed = from_input + kCellGate * lstm.cells;  // The cell takes its gate's place.
  for_each_vector(lstm.cells, [&](Index i, auto... rest) {
    const auto value_of = [&](int gate) { return load_ints(from_input + gate * lstm.cells + i, rest...); };
    const I32 forget = value_of(kForgetGate), admit = lstm.coupled ? fixed::kOne - forget : value_of(kInputGate);
    const I32 kept = fixed::shift_right(forget * load_ints(cell + i, rest...), 15);
    const I32 added = fixed::shift_right(admit * value_of(kCellGate), 15 + lstm.cell_integer_bits);
    const I32 updated = fixed::within(kept + added, lstm.cell_min, lstm.cell_max);
    store_ints(cell + i, updated, rest...);
    store_ints(squashed + i, updated, rest...);
  });
  squash_by_tanh(squashed, lstm.cells, lstm.cell_integer_bits);
  open_gate(lstm, kOutputGate, from_input, from_state, cell);
  for_each_vector(lstm.cells, [&](Index i, auto... rest) {
    const I32 product = load_ints(from_input + kOutputGate * lstm.cells + i, rest...) * load_ints(squashed + i);
    const I32 result = fixed::rescale(product, lstm.hidden) + lstm.hidden_zero;
    store_ints(hidden + i, fixed::within(result, INT8_MIN, INT8_MAX), rest...);
  });
}

void integer_projection(const IntegerProjection& projection, const int32_t* sums, Index count, int8_t* y) {
  for_each_vector(count, [&](Index i, auto... rest) {
    const I32 result = fixed::rescale(load_ints(sums + i, rest...), projection.multiplier) + projection.zero;
    store_ints(y + i, fixed::within(result, projection.min, projection.max), rest...);
  });
}

void rescale_to_shorts(Multiplier multiplier, const int32_t* sums, Index count, int16_t* y) {
  for_each_vector(count, [&](Index i, auto... rest) {
    store_ints(y + i, fixed::saturate(fixed::rescale(load_ints(sums + i, rest...), multiplier)), rest...);
  });
}

// The products' high and low halves are added apart, where a long run of them cannot overflow.
void dot_shorts(const int16_t* a, const int16_t* b, const int32_t* biases, Index rows, Index length, int32_t* y) {
  constexpr Index kRun = 1 << 15;
  for (Index row = 0; row < rows; ++row) {
    int64_t sum = biases[row];
    for (Index first = row * length, end = first + length; first < end; first += kRun) {
      I32 high = {}, low = {};
      for_each_vector(least(kRun, end - first), [&](Index i, auto... rest) {
        const I32 products = load_ints(a + first + i, rest...) * load_ints(b + first + i, rest...);
        high += products >> 16;
        low += products & UINT16_MAX;
      });
      sum += int64_t{sum_lanes(high)} * 65536 + sum_lanes(low);
    }
    y[row] = static_cast<int32_t>(least<int64_t>(greatest<int64_t>(sum, INT32_MIN), INT32_MAX));
  }
}

}  // namespace

extern const RecurrentKernels recurrent_kernels = {float_lstm, integer_lstm,      integer_projection,
                                                   rnn,        rescale_to_shorts, dot_shorts};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
