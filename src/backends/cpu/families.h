#pragma once

#include "backends/cpu/builder.h"

namespace slipstream::cpu {

extern const Family kConvolutionFamily;
extern const Family kVolumeFamily;
extern const Family kMatMulFamily;
extern const Family kElementwiseFamily;
extern const Family kAttentionFamily;
extern const Family kBandedAttentionFamily;
extern const Family kNormalizeFamily;
extern const Family kResizeFamily;
extern const Family kUnpoolFamily;
extern const Family kReduceFamily;
extern const Family kCumulativeSumFamily;
extern const Family kArgReduceFamily;
extern const Family kGatherFamily;
extern const Family kRecurrentFamily;
extern const Family kSignalFamily;
extern const Family kDetectionFamily;
extern const Family kSuppressionFamily;
extern const Family kTopKFamily;
extern const Family kUpdateSliceFamily;
extern const Family kScatterFamily;
extern const Family kReverseSequenceFamily;
extern const Family kIntegerFamily;
extern const Family kCastFamily;
extern const Family kConcatFamily;
extern const Family kMovementFamily;

}  // namespace slipstream::cpu
