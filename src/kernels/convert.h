// Moves numbers between the forms in which they are stored and those in which they are computed.
#pragma once

#include "kernels/storage.h"

namespace slipstream::kernels {

// real = scale x (stored - zero)
struct Encoding {
  Storage storage = Storage::f32;
  float scale = 1;
  int32_t zero = 0;
};

struct Bounds {
  float min, max;
};

// For each column, a factor of mantissa x 2^(-31 - shift). The arrays have a vector's slack.
struct Rescaling {
  const int32_t* mantissas;
  const uint32_t* shifts;
  const uint32_t* halves;  // Of 2^shift, rounded down.
  int32_t min, max;        // In steps...
  int32_t zero;            // ...to which this is then added.
  Storage storage;
};

// These work on `rows` runs of `columns`. Steps between runs are in bytes.
using LookUp = void (*)(const uint8_t* from, const uint8_t* table, Index count, uint8_t* to);

struct ConvertKernels {
  // Real numbers, packed densely.
  void (*decode)(const void* from, Index from_step, const Encoding& encoding, Index rows, Index columns, float* to);
  // The same where each row is one stored number, repeated. May write up to a vector past the end.
  void (*decode_repeated)(const void* from, Index from_step, const Encoding& encoding, Index rows, Index columns,
                          float* to);
  // Rounds from x `multiplier` to nearest, keeps it within `bounds`, and adds `zero`, all in stored units. With f32
  // storage and no `rounds`, just copies, and with f16 only rounds to that.
  void (*encode)(const float* from, float multiplier, Bounds bounds, int32_t zero, bool rounds, Index rows,
                 Index columns, Storage storage, void* to, Index to_step);
  // Scales each row so that it has about the length 2^15, and rounds it to shorts: the product of two such rows fits 32
  // bits. Gives the size of each row's step, which is no finite number if a value or its square is none.
  void (*round_by_length)(const float* from, Index from_step, Index rows, Index columns, int16_t* to, Index to_step,
                          float* steps);
  // Adds `offset` to integers that then fit the new storage: from i8 or u8 to f32, i16 or a byte; from i16 to f32.
  // Or copies, when storage is the same and the offset 0.
  void (*restore)(const void* from, Index from_step, Storage from_storage, int32_t offset, Index rows, Index columns,
                  Storage to_storage, void* to, Index to_step);
  // Adds `offset` to bytes, and makes a row of pairs of shorts from each two rows. An odd last one is paired with 0.
  void (*pair_rows)(const void* from, Index from_step, Storage from_storage, int32_t offset, Index rows, Index columns,
                    void* to, Index to_step);
  // The same for quads of bytes from each four rows, where `offset` wraps around. Missing last rows are `filler`.
  void (*quad_rows)(const void* from, Index from_step, int32_t offset, int32_t filler, Index rows, Index columns,
                    void* to, Index to_step);
  // Requantises whole numbers, densely packed, with LiteRT's two roundings.
  void (*rescale)(const float* from, const Rescaling& how, Index rows, Index columns, void* to, Index to_step);
  // As a cast. To an integer it rounds towards 0 and saturates, with NaN as 0; to f16 it rounds to nearest.
  void (*narrow)(const float* from, Index count, Storage storage, void* to);
  // Wraps around.
  void (*multiply_ints)(const int32_t* from, int32_t factor, Index count, int32_t* to);
  LookUp look_up;
  LookUp look_up_with_vbmi;  // Null without AVX-512, and needs that extension too.
  // The least and the greatest of the values and 0. NaN is passed over.
  Bounds (*bounds_of)(const float* from, Index count);
  // The same for `count` values of each row. `step` counts floats.
  Bounds (*bounds_of_rows)(const float* from, Index step, Index rows, Index count);
};

}  // namespace slipstream::kernels
