// The 3x3 depthwise convolution. A vector of channels slides along one or two lines of output with its nine weights in
// registers, so each input is loaded once, and the epilogue is known when this is compiled.
#include "kernels/depthwise.h"
#include "kernels/isa/finish.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

constexpr float kZeros[kLanes] = {};

template <Form kForm, int kStride, int kLines>
class Slider {
 public:
  using Sums = F32[kLines][1];

  SLIPSTREAM_INLINE Slider(const ThreeByThreeCall& call, const Index* steps, Index channel)
      : steps_(steps), out_step_(call.out.step), residual_step_(call.residual.step), epilogue_(*call.epilogue) {
    SLIPSTREAM_UNROLL for (int tap = 0; tap < 9; ++tap) weights_[tap] =
        load(call.weights + tap * call.weight_step + channel);
    initial_ = load(call.initial + channel);
    SLIPSTREAM_UNROLL for (int i = 0; i < kInputs; ++i) {
      inputs_[i] = call.lines[i] != nullptr ? call.lines[i] + 4 * channel : reinterpret_cast<const std::byte*>(kZeros);
    }
    SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line) {
      rows_.out[line] = call.out.first + line * call.out.line_step + channel * stored_size(kForm);
      rows_.residual[line] = call.residual.first + line * call.residual.line_step + 4 * channel;
    }
    if constexpr ((kForm & kScales) != 0) epilogue_.scale += channel;
    if constexpr ((kForm & kSlopes) != 0) epilogue_.slope += channel;
  }

  SLIPSTREAM_INLINE void start(Sums& sums) const { SLIPSTREAM_UNROLL for (auto& sum : sums) sum[0] = initial_; }

  // Adds the next column of input to each of the sums, through the column of taps that is given for it.
  template <int... kTaps>
  SLIPSTREAM_INLINE void add_column(auto&... sums) {
    SLIPSTREAM_UNROLL for (int i = 0; i < kInputs; ++i) {
      const F32 value = load_raw<F32>(inputs_[i]);
      inputs_[i] += steps_[i];
      SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line) {
        const int row = i - line * kStride;
        if (row >= 0 && row < 3) ((sums[line][0] = fma(value, weights_[3 * row + kTaps], sums[line][0])), ...);
      }
    }
  }

  SLIPSTREAM_INLINE void emit(Sums& sums) {
    finish<kForm>(sums, epilogue_, rows_, 0);
    SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line) {
      rows_.out[line] += out_step_;
      rows_.residual[line] += residual_step_;
    }
  }

  static constexpr int kInputs = 3 + (kLines - 1) * kStride;

 private:
  F32 weights_[9], initial_;
  const std::byte* inputs_[kInputs];
  const Index* steps_;
  Index out_step_, residual_step_;
  struct {
    std::byte* out[kLines];
    const std::byte* residual[kLines];
  } rows_;
  Epilogue epilogue_;
};

// Each column completes a pixel, continues one and starts one. The sums take turns at these roles.
template <class Slider>
SLIPSTREAM_INLINE void slide_by_one(Slider& slider, bool lacks_first, Index whole, bool lacks_last) {
  using Sums = typename Slider::Sums;
  Sums a, b, c;
  slider.start(a);
  slider.start(b);
  if (!lacks_first) slider.template add_column<0>(a);
  slider.template add_column<1, 0>(a, b);
  const auto step = [&](Sums& ending, Sums& going_on, Sums& starting) SLIPSTREAM_INLINE_LAMBDA {
    slider.start(starting);
    slider.template add_column<2, 1, 0>(ending, going_on, starting);
    slider.emit(ending);
  };
  for (; whole >= 3; whole -= 3) {
    step(a, b, c);
    step(b, c, a);
    step(c, a, b);
  }
  if (whole > 0) {
    step(a, b, c);
    if (whole > 1) {
      step(b, c, a);
      __builtin_memcpy(b, c, sizeof b);
    }
    __builtin_memcpy(a, b, sizeof a);
  }
  if (lacks_last) slider.emit(a);
}

template <class Slider>
SLIPSTREAM_INLINE void slide_by_two(Slider& slider, bool lacks_first, Index whole, bool lacks_last) {
  typename Slider::Sums a, b;
  slider.start(a);
  if (!lacks_first) slider.template add_column<0>(a);
  for (; whole > 0; --whole) {
    slider.template add_column<1>(a);
    slider.start(b);
    slider.template add_column<2, 0>(a, b);
    slider.emit(a);
    __builtin_memcpy(a, b, sizeof a);
  }
  if (!lacks_last) return;
  slider.template add_column<1>(a);
  slider.emit(a);
}

template <Form kForm, int kStride, int kLines>
void convolve_lines(const ThreeByThreeCall& given) {
  using These = Slider<kForm, kStride, kLines>;
  const ThreeByThreeCall call = given;  // Stores cannot change a copy.
  Index steps[These::kInputs];
  SLIPSTREAM_UNROLL for (int i = 0; i < These::kInputs; ++i) steps[i] = call.lines[i] != nullptr ? call.input_step : 0;
  const Index whole = call.width - (call.lacks_last ? 1 : 0);
  for (Index next = call.first_channel; next < call.end_channel; next += kLanes) {
    These slider(call, steps, least(next, call.end_channel - kLanes));  // The last vector overlaps the one before.
    if constexpr (kStride == 1) {
      slide_by_one(slider, call.lacks_first, whole, call.lacks_last);
    } else {
      slide_by_two(slider, call.lacks_first, whole, call.lacks_last);
    }
  }
}

template <Form kForm, Form... kOthers>
ThreeByThreeKernels first_that_serves(Form wanted, Index stride) {
  if (serves(kForm, wanted)) {
    if (stride == 1) return {convolve_lines<kForm, 1, 1>, convolve_lines<kForm, 1, 2>};
    return {convolve_lines<kForm, 2, 1>, convolve_lines<kForm, 2, 2>};
  }
  if constexpr (sizeof...(kOthers) > 0) return first_that_serves<kOthers...>(wanted, stride);
  return {};
}

}  // namespace

ThreeByThreeKernels three_by_three(Index stride, const Epilogue& epilogue, Index channels) {
  return first_that_serves<kToFloats, kToFloats | kClamps, kToFloats | kAddsFirst, kToFloats | kSlopes,
                           kToFloats | kSlopes | kAddsLast, kRequantizes | kSaturates, kRequantizes | kToShorts,
                           kRequantizes | kToFloats | kRounds>(form_of(epilogue, channels), stride);
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
