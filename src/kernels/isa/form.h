// Which parts an Epilogue has. A kernel that is compiled for one form tests for none of them as it runs.
#pragma once

#include "kernels/epilogue.h"
#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

using Form = unsigned;

constexpr Form kScales = 1, kBiases = 2, kAddsFirst = 4, kSlopes = 8, kRaises = 16, kLowers = 32, kAddsLast = 64,
               kRounds = 128, kSaturates = 256;
constexpr Form kClamps = kRaises | kLowers;
constexpr Form kToFloats = 512, kToShorts = 1024;  // With neither, to bytes.
constexpr Form kRawSums = 2048, kWeighsResidual = 4096, kHardSwish = 8192;
constexpr Form kScalesRows = 16384;  // No part of an Epilogue, but of a GemmCall.
constexpr Form kAnyForm = ~Form{0};

// For a kernel that is compiled for `form`, whether it does a part, which the epilogue `has` or not.
SLIPSTREAM_INLINE constexpr bool does(Form form, Form part, bool has) {
  return form == kAnyForm ? has : (form & part) != 0;
}

SLIPSTREAM_INLINE constexpr Index stored_size(Form form) {
  return (form & kToFloats) != 0 ? 4 : ((form & kToShorts) != 0 ? 2 : 1);
}

// A residual that only some of the columns have needs kAnyForm.
SLIPSTREAM_INLINE Form form_of(const Epilogue& epilogue, Index columns) {
  const bool adds = epilogue.residual_columns > 0, floats = epilogue.storage == Storage::f32;
  if (epilogue.storage == Storage::i32) return kRawSums;
  if (adds && epilogue.residual_columns < columns) return kAnyForm;
  const auto part = [](Form bits, bool has) SLIPSTREAM_INLINE_LAMBDA { return has ? bits : 0; };
  return part(kScales, epilogue.scale != nullptr) | part(kBiases, epilogue.bias != nullptr) |
         part(epilogue.residual_is_last ? kAddsLast : kAddsFirst, adds) | part(kSlopes, epilogue.slope != nullptr) |
         part(kRaises, epilogue.min > -kInfinity) | part(kLowers, epilogue.max < kInfinity) |
         part(kRounds, floats && epilogue.rounds) | part(kSaturates, epilogue.saturates) | part(kToFloats, floats) |
         part(kToShorts, epilogue.storage == Storage::i16) |
         part(kWeighsResidual, adds && epilogue.residual_weights != nullptr) | part(kHardSwish, epilogue.hard_swish);
}

constexpr Form kRequantizes = kScales | kClamps, kDequantizes = kScales | kBiases | kToFloats;

template <Form... kForms>
struct Forms {};

// Clamping to an infinite bound changes nothing.
SLIPSTREAM_INLINE constexpr bool serves(Form compiled, Form wanted) {
  return compiled == (wanted | (compiled & kClamps));
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
