// The parameters of LiteRT's rarer operators that move or address elements.
#pragma once

#include <cstdint>

namespace slipstream::abi {

struct ReverseSequenceParams {
  int32_t sequence_axis, batch_axis;
};

struct LshProjectionParams {
  enum class Kind : int32_t { unknown, sparse, dense };
  Kind kind;
};

struct StablehloPadParams {
  int64_t before[8], after[8], between[8];
};

struct StablehloWindowParams {
  int64_t size[8], stride[8], input_dilation[8], dilation[8];
  int64_t padding[8][2];
  int32_t body;
};

struct StablehloScatterParams {
  struct Axes {
    int64_t values[8];
    int32_t count;
  };
  uint8_t indices_are_sorted;
  Axes window_axes, inserted_axes, indexed_axes;
  int64_t coordinate_axis;
  uint8_t indices_are_unique;
  int32_t body;
};

}  // namespace slipstream::abi
