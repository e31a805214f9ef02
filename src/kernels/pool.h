#pragma once

#include "kernels/epilogue.h"

namespace slipstream::kernels {

// An average of integers is rounded half away from zero, as LiteRT does; ties are common there.
enum class PoolKind { max, average, l2 };

// One line of output.
struct PoolCall {
  PoolKind kind;
  Storage storage;
  const std::byte* const* lines;  // The window's lines that exist.
  Index line_count;
  Index input_step, input_width;
  Index window, stride, before;  // Along the line.
  Index width;
  Index first_channel, end_channel;
  Walk out, residual;
  const Epilogue* epilogue;
};

struct PoolKernels {
  void (*pool_line)(const PoolCall& call);
};

}  // namespace slipstream::kernels
