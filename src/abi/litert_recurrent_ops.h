// The parameters of LiteRT's recurrent operators. As in litert_ops.h, flags are bytes.
#pragma once

#include "abi/litert_ops.h"

namespace slipstream::abi {

struct LstmParams {
  Activation activation;
  float cell_clip, projection_clip;
  int32_t kernel;  // 0 is full, 1 is basic.
  uint8_t asymmetric_quantize_inputs;
};

struct SequenceLstmParams {
  Activation activation;
  float cell_clip, projection_clip;
  uint8_t time_major, asymmetric_quantize_inputs;
};

struct BidirectionalLstmParams {
  Activation activation;
  float cell_clip, projection_clip;
  uint8_t merge_outputs, time_major, asymmetric_quantize_inputs;
};

struct RnnParams {
  Activation activation;
  uint8_t asymmetric_quantize_inputs;
};

struct SequenceRnnParams {
  uint8_t time_major;
  Activation activation;
  uint8_t asymmetric_quantize_inputs;
};

struct BidirectionalRnnParams {
  uint8_t time_major;
  Activation activation;
  uint8_t merge_outputs, asymmetric_quantize_inputs;
};

struct SvdfParams {
  int32_t rank;
  Activation activation;
  uint8_t asymmetric_quantize_inputs;
};

static_assert(sizeof(LstmParams) == 20 && sizeof(SequenceLstmParams) == 16 && sizeof(BidirectionalLstmParams) == 16);
static_assert(sizeof(RnnParams) == 8 && sizeof(SequenceRnnParams) == 12 && sizeof(BidirectionalRnnParams) == 12);
static_assert(sizeof(SvdfParams) == 12);

}  // namespace slipstream::abi
