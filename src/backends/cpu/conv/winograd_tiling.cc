#include "backends/cpu/conv/winograd_tiling.h"

namespace slipstream::cpu {

Index phase_count(const Slide& slide) { return slide.stride > 1 ? slide.stride : ceil_div(slide.size, 3); }

WinogradAxis::WinogradAxis(const Slide& slide, bool transposed, Index extent)
    : outputs(extent),
      dilation(slide.dilation),
      in_step(transposed ? 1 : slide.stride),
      out_step(transposed ? slide.stride : 1),
      filter_step(transposed ? -slide.stride : slide.stride),
      taps(ceil_div(slide.size, phase_count(slide))),
      side(taps > 1 ? kernels::kWinogradSide : 1),
      tile(side + 1 - taps),
      tiles(tiles_before(extent)) {
  for (Index phase = 0; phase < phase_count(slide); ++phase) {
    // Output o of a transposed convolution takes input i through the filter's tap o + before - i x stride.
    const Index reach = phase + slide.before, first_tap = slide.stride > 1 ? phase : phase * taps;
    phases.push_back(transposed ? WinogradPhase{reach / slide.stride - (taps - 1), phase,
                                                reach % slide.stride + (taps - 1) * slide.stride}
                                : WinogradPhase{first_tap - slide.before, 0, first_tap});
  }
}

Range WinogradAxis::inputs_of(Range some_outputs) const {
  const Index first = some_outputs.begin / out_step, last = ceil_div(some_outputs.end, out_step) - 1;
  return {phases.front().in_first + first * in_step,
          phases.back().in_first + (last + (taps - 1) * dilation) * in_step + 1};
}

bool can_be_tiled(const Convolution& conv) {
  const auto taps_of = [](const Slide& slide) { return ceil_div(slide.size, phase_count(slide)); };
  const Index taps = std::max(taps_of(conv.y), taps_of(conv.x));
  // Floats have Winograd along lines, which does better with sequences and with long rows of taps.
  const bool is_float = conv.numerics == Numerics::real;
  if (is_float && !conv.transposed && (conv.y.size == 1 || phase_count(conv.x) > conv.x.stride)) return false;
  const auto fits = [&](const Slide& slide) {
    const Index phases = phase_count(slide);
    return (taps_of(slide) == taps || (slide.size == 1 && phases == 1)) && slide.before >= 0 &&
           (!conv.transposed || (phases == slide.stride && slide.dilation == 1)) &&
           (slide.dilation == 1 || phases == 1);
  };
  constexpr Index kMostPhases = 16;
  return (taps == 2 || taps == 3) && fits(conv.y) && fits(conv.x) &&
         phase_count(conv.y) <= kMostPhases / phase_count(conv.x) && (conv.groups == 1 || !conv.transposed) &&
         conv.numerics != Numerics::shorts && conv.strides.input == 1;
}

}  // namespace slipstream::cpu
