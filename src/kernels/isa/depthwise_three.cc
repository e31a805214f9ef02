// The 3x3 depthwise convolution. A vector of channels slides along one or two lines of output with its nine weights in
// registers, so each input is loaded once, and the epilogue is known when this is compiled.
#include "kernels/depthwise.h"
#include "kernels/isa/finish.h"

// A vector of AVX2 is half a cache line. Lines of an image that are too long for the cache would be fetched twice, so
// there two vectors slide together.
#ifdef SLIPSTREAM_VECTORS_AVX2
#define SLIPSTREAM_SLIDES_TWO_VECTORS
#endif

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

constexpr float kZeros[2 * kLanes] = {};

// One vector's taps, and then what its sums start from.
constexpr int kInitial = 9;
using Weights = F32[kInitial + 1];

template <Form kForm, int kStride, int kLines, int kVectors>
class Slider {
 public:
  using Sums = F32[kLines][kVectors];

  SLIPSTREAM_INLINE Slider(const ThreeByThreeCall& call, const Index* steps, Weights* weights, Index channel)
      : weights_(weights),
        steps_(steps),
        input_step_(call.input_step),
        out_step_(call.out.step),
        residual_step_(call.residual.step),
        epilogue_(*call.epilogue) {
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Index first = channel + v * kLanes;
      SLIPSTREAM_UNROLL for (int tap = 0; tap < 9; ++tap) weights[v][tap] =
          load(call.weights + tap * call.weight_step + first);
      weights[v][kInitial] = load(call.initial + first);
    }
    SLIPSTREAM_UNROLL for (int i = 0; i < kInputs; ++i) {
      inputs_[i] = call.lines[i] != nullptr ? call.lines[i] + 4 * channel : reinterpret_cast<const std::byte*>(kZeros);
    }
    SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line) {
      rows_.out[line] = call.out.first + line * call.out.line_step + channel * stored_size(kForm);
      rows_.residual[line] = call.residual.first + line * call.residual.line_step + 4 * channel;
    }
    if constexpr ((kForm & kScales) != 0) epilogue_.scale += channel;
    if constexpr ((kForm & kWeighsResidual) != 0) epilogue_.residual_weights += channel;
    if constexpr ((kForm & kSlopes) != 0) epilogue_.slope += channel;
  }

  SLIPSTREAM_INLINE void start(Sums& sums) const {
    SLIPSTREAM_UNROLL for (auto& line : sums) {
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) line[v] = weights_[v][kInitial];
    }
  }

  // Adds the next column of input to each of the sums, through the column of taps that is given for it.
  template <int... kTaps>
  SLIPSTREAM_INLINE void add_column(auto&... sums) {
#ifdef SLIPSTREAM_SLIDES_TWO_VECTORS
    if constexpr (kVectors > 1) return add_wide_column<kTaps...>(sums...);
#endif
    SLIPSTREAM_UNROLL for (int i = 0; i < kInputs; ++i) {
      const F32 value = load_raw<F32>(inputs_[i]);
      inputs_[i] += steps_[i];
      SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line) {
        const int row = i - line * kStride;
        if (row >= 0 && row < 3) ((sums[line][0] = fma(value, weights_[0][3 * row + kTaps], sums[line][0])), ...);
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
#ifdef SLIPSTREAM_SLIDES_TWO_VECTORS
  // The sums fill the registers, so each weight is loaded for all lines at once. Left to itself, the compiler loads it
  // for each, and moves the sums about.
  template <int... kTaps>
  SLIPSTREAM_INLINE void add_wide_column(auto&... sums) {
    asm("" : "+r"(weights_) : : "memory");
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
      SLIPSTREAM_UNROLL for (int row = 0; row < 3; ++row) {
        const auto add = [&](Sums& to, F32 weight) SLIPSTREAM_INLINE_LAMBDA {
          asm volatile("" : "+x"(weight));
          SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line) {
            const F32 value = load_raw<F32>(inputs_[row + line * kStride] + v * kVectorBytes);
            F32 sum = to[line][v];
            asm volatile("vfmadd231ps %1, %2, %0" : "+x"(sum) : "x"(value), "x"(weight));
            to[line][v] = sum;
          }
        };
        (add(sums, weights_[v][3 * row + kTaps]), ...);
      }
    }
    constexpr Index kPixelsAhead = 8;
    SLIPSTREAM_UNROLL for (int i = 0; i < kInputs; ++i) {
      __builtin_prefetch(inputs_[i] + kPixelsAhead * input_step_);
      inputs_[i] += steps_[i];
    }
    SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line) {
      __builtin_prefetch(rows_.out[line] + kPixelsAhead * out_step_);
      if constexpr ((kForm & (kAddsFirst | kAddsLast)) != 0)
        __builtin_prefetch(rows_.residual[line] + kPixelsAhead * residual_step_);
    }
  }
#endif

  const Weights* weights_;
  const std::byte* inputs_[kInputs];
  const Index* steps_;
  Index input_step_, out_step_, residual_step_;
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

template <Form kForm, int kStride, int kLines, int kVectors = 1>
void convolve_lines(const ThreeByThreeCall& given) {
  leave_trail();
  using These = Slider<kForm, kStride, kLines, kVectors>;
  const ThreeByThreeCall call = given;  // Stores cannot change a copy.
  Index steps[These::kInputs];
  SLIPSTREAM_UNROLL for (int i = 0; i < These::kInputs; ++i) steps[i] = call.lines[i] != nullptr ? call.input_step : 0;
  const Index whole = call.width - (call.lacks_last ? 1 : 0);
  for (Index next = call.first_channel; next < call.end_channel; next += kVectors * kLanes) {
    Weights weights[kVectors];
    // The last vector overlaps the one before.
    These slider(call, steps, weights, least(next, call.end_channel - kVectors * kLanes));
    if constexpr (kStride == 1) {
      slide_by_one(slider, call.lacks_first, whole, call.lacks_last);
    } else {
      slide_by_two(slider, call.lacks_first, whole, call.lacks_last);
    }
  }
}

template <Form kForm, Form... kOthers>
ThreeByThreeKernels first_that_serves(Form wanted, Index stride, bool wide) {
  if (serves(kForm, wanted)) {
#ifdef SLIPSTREAM_SLIDES_TWO_VECTORS
    if constexpr ((kForm & (kToFloats | kRounds)) == kToFloats) {
      if (stride == 1 && wide) return {convolve_lines<kForm, 1, 1, 2>, convolve_lines<kForm, 1, 2, 2>};
    }
#endif
    if (stride == 1) return {convolve_lines<kForm, 1, 1>, convolve_lines<kForm, 1, 2>};
    return {convolve_lines<kForm, 2, 1>, convolve_lines<kForm, 2, 2>};
  }
  if constexpr (sizeof...(kOthers) > 0) return first_that_serves<kOthers...>(wanted, stride, wide);
  return {};
}

}  // namespace

ThreeByThreeKernels three_by_three(Index stride, const Epilogue& epilogue, Index channels, bool long_lines) {
  const bool wide = long_lines && channels % (2 * kLanes) == 0;
  return first_that_serves<kToFloats, kToFloats | kClamps, kToFloats | kAddsFirst, kToFloats | kSlopes,
                           kToFloats | kHardSwish, kToFloats | kClamps | kAddsLast, kToFloats | kSlopes | kAddsLast,
                           kToFloats | kScales | kAddsFirst | kWeighsResidual, kRequantizes | kSaturates,
                           kRequantizes | kToShorts, kRequantizes | kToFloats | kRounds>(form_of(epilogue, channels),
                                                                                         stride, wide);
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
