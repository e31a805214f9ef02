// What Winograd's algorithm costs for a convolution that can be tiled.
#pragma once

#include "backends/cpu/builder.h"
#include "backends/cpu/conv/convolution.h"

namespace slipstream::cpu {

constexpr Index kMostTilesPerBlock = 54;
constexpr Index kWeightTransformCycles = 70;  // For one vector of each tap.

// A tile along one axis is about this many times smaller than one along two, for which those figures are.
Index tile_factor(const Convolution& conv);

Index transformed_bytes(const Convolution& conv);
bool transforms_once(const Convolution& conv);
// Whether its weights are transformed in registers, by FewTilesKernels.
bool has_few_tiles(const Builder& builder, const Convolution& conv);
// Whether the products of its tiles are crossed (kernels/crossing.h).
bool crosses_tiles(const Builder& builder, const Convolution& conv);
Index winograd_cycles(const Builder& builder, const Convolution& conv);

}  // namespace slipstream::cpu
