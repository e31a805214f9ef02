// How a convolution is cut into the tiles and the short filters of kernels/winograd.h, along one axis.
//
// A stride splits the filter into *phases* of every so-manyth tap, each of which runs at stride 1. In a plain
// convolution they read different pixels and are added up. In a transposed one each makes pixels of its own. At stride
// 1, a long filter is cut into phases of neighbouring taps.
#pragma once

#include <algorithm>
#include <vector>

#include "backends/cpu/conv/convolution.h"
#include "kernels/winograd.h"

namespace slipstream::cpu {

// At position p it makes output `out_first + p x out_step`. Its tap t reads input `in_first + (p + t x dilation) x
// in_step`, with the filter's tap `filter_first + t x filter_step` if that exists.
struct WinogradPhase {
  Index in_first, out_first, filter_first;
};

Index phase_count(const Slide& slide);
inline Index phase_count(const Convolution& conv) { return phase_count(conv.y) * phase_count(conv.x); }
inline bool has_one_axis(const Convolution& conv) { return conv.y.size == 1 || conv.x.size == 1; }
inline Index position_count(const Convolution& conv) {
  return Index{kernels::kWinogradSide} * (has_one_axis(conv) ? 1 : kernels::kWinogradSide);
}

struct WinogradAxis {
  WinogradAxis(const Slide& slide, bool transposed, Index extent);

  // The positions of a tile lie a dilation apart, so that many tiles are interleaved.
  Index tiles_before(Index end) const {
    const Index positions = ceil_div(end, out_step);
    return positions / (tile * dilation) * dilation + std::min(positions % (tile * dilation), dilation);
  }
  Index first_position(Index number) const {
    return dilation == 1 ? number * tile : number / dilation * dilation * tile + number % dilation;
  }
  // Of a tile that starts with this output.
  int outputs_from(Index first) const {
    const Index left = outputs - first, apart = dilation * out_step;
    return static_cast<int>(left >= tile * apart ? tile : ceil_div(left, apart));
  }
  Range inputs_of(Range some_outputs) const;

  Index outputs, dilation, in_step, out_step, filter_step;
  Index taps;        // Of a phase. With one, nothing is transformed along this axis.
  Index side, tile;  // The inputs and the positions of a tile.
  Index tiles;
  std::vector<WinogradPhase> phases;
};

// Whether the phases have two or three taps along one axis, and along the other as many or the filter only one.
bool can_be_tiled(const Convolution& conv);

}  // namespace slipstream::cpu
