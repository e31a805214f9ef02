// Depthwise convolution of bytes with a window of any shape, by the slabs of slabs.h. Its taps are taken four at a
// time, whichever they are. Two neighbouring pixels of output may be made together, from all the taps that either has.
#pragma once

#include "kernels/slabs.h"

namespace slipstream::kernels {

// Some pixels of one line of output, from an image in which all their taps exist.
struct ByteWindowCall {
  const std::byte* in;  // What the taps of the first pixel are counted from. In uint8.
  std::byte* out;
  Index in_step, out_step;               // Between pixels of output.
  Index width;                           // At least as many as are made together.
  const Index *taps, *taps_end;          // In bytes, four for each quad.
  const ChannelSlab *slabs, *slabs_end;  // All are full, and have weights as [quad][pixel][place][4].
  const SlabNumbers* numbers;            // Of each of those.
  const Epilogue* epilogue;
};

using ByteWindowKernel = void (*)(const ByteWindowCall& call);

struct ByteWindowKernels {
  ByteWindowKernel one_pixel, two_pixels;
};

}  // namespace slipstream::kernels
