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

}  // namespace slipstream::abi
