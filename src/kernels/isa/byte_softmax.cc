// Softmax from bytes to bytes, for rows of at least a vector.
#include "kernels/isa/byte_writer.h"
#include "kernels/isa/lane_folds.h"
#include "kernels/normalize.h"
#include "kernels/simd/math.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// e^(gain x (rise - distance)) for distances from 0 to 255. What would be under e^-80 is that or less.
class PowersByDistance {
 public:
  SLIPSTREAM_INLINE PowersByDistance(float gain, int32_t rise) {
#ifdef SLIPSTREAM_HAS_FLOAT_TABLES
    for (int first = 0; first < kTableSize; first += kLanes) {
      const I32 entries = lane_numbers() + first;
      store(fine_ + first, exp(to_float(entries) * -gain));
      store(coarse_ + first, exp(to_float(rise - entries * kTableSize) * gain));
    }
#else
    rise_ = splat(rise);
    factor_ = splat(gain * 1.44269504F);
    lowest_ = splat(-80 / gain);
#endif
  }

  template <int kCount>
  SLIPSTREAM_INLINE void find(const I32 (&distances)[kCount], F32 (&powers)[kCount]) const {
#ifdef SLIPSTREAM_HAS_FLOAT_TABLES
    SLIPSTREAM_UNROLL for (int v = 0; v < kCount; ++v) powers[v] =
        pick_of_32(coarse_, distances[v] >> 5) * pick_of_32(fine_, distances[v]);
#else
    SLIPSTREAM_UNROLL for (int v = 0; v < kCount; ++v) powers[v] = at_least(to_float(rise_ - distances[v]), lowest_);
    two_to_products(powers, factor_);
#endif
  }

 private:
#ifdef SLIPSTREAM_HAS_FLOAT_TABLES
  float coarse_[kTableSize], fine_[kTableSize];
#else
  I32 rise_;
  F32 factor_, lowest_;
#endif
};

// The greatest of each four neighbouring bytes, over a row.
template <class T>
SLIPSTREAM_INLINE F32 greatest_by_lane(const T* x, Index columns) {
  if (columns < kVectorBytes) {
    I32 most = load_ints(x + columns - kLanes);
    for (Index i = 0; i < columns - kLanes; i += kLanes) most = greatest(most, load_ints(x + i));
    return to_float(most);
  }
  auto most = load_raw<Bytes<T>>(x + columns - kVectorBytes);
  for (Index i = 0; i < columns - kVectorBytes; i += kVectorBytes) most = greatest(most, load_raw<Bytes<T>>(x + i));
  most = greatest(most, as<Bytes<T>>(as<U32>(most) << 16));
  most = greatest(most, as<Bytes<T>>(as<U32>(most) << 8));
  return to_float(std::is_signed_v<T> ? as<I32>(most) >> 24 : as<I32>(as<U32>(most) >> 24));
}

// Writes whole vectors, and returns their sum by lanes.
template <class T>
SLIPSTREAM_INLINE F32 raise_row(const PowersByDistance& table, const T* x, Index columns, I32 top, float* to) {
  F32 sum = {};
  Index done = 0;
  for (; done + kFour <= columns; done += kFour) {
    I32 distances[4];
    F32 four[4];
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) distances[v] = top - load_ints(x + done + v * kLanes);
    table.find(distances, four);
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) store(to + done + v * kLanes, four[v]);
    sum += four[0] + four[1] + (four[2] + four[3]);
  }
  for_each_vector(columns - done, [&](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
    F32 one[1];
    table.find({top - load_ints(x + done + i, rest...)}, one);
    ((one[0] = lane_numbers() < static_cast<int32_t>(rest) ? one[0] : F32{}), ...);
    store(to + done + i, one[0]);
    sum += one[0];
  });
  return sum;
}

template <class T>
void softmax_rows(const ByteSoftmax how, const T* x, Index rows, uint8_t* y, float* scratch) {
  leave_trail();
  const Index columns = how.columns, step = round_up(columns, kLanes);
  const bool searches = 255 * how.gain > kMostByteSpan;
  const PowersByDistance table(how.gain, searches ? 0 : kByteOriginDepth);
  const ByteWriter writer(how.result);
  for (Index first = 0; first < rows; first += how.rows_at_once) {
    const Index count = least(how.rows_at_once, rows - first);
    const T* const group = x + first * columns;
    int32_t tops[kLanes];
    const auto greatest_in = [=](Index row) { return greatest_by_lane(group + row * columns, columns); };
    store_ints(tops, searches ? round_to_int(fold_each(count, greatest_in, [](F32 a, F32 b) { return at_least(a, b); }))
                              : splat(std::is_signed_v<T> ? 127 : 255));
    const auto raise = [&](Index row) SLIPSTREAM_INLINE_LAMBDA {
      return raise_row(table, group + row * columns, columns, splat(tops[row]), scratch + row * step);
    };
    float shares[kLanes];
    store(shares, how.multiplier / fold_each(count, raise, [](F32 a, F32 b) { return a + b; }));
    SLIPSTREAM_UNROLL for (int v = 0; v < 3; ++v) store(scratch + count * step + v * kLanes, F32{});
    for (Index row = 0; row < count; ++row) {
      const F32 share = splat(shares[row]);
      const auto write = [&, from = scratch + row * step, to = y + (first + row) * columns](
                             Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
        F32 four[4];
        SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) four[v] = load(from + i + v * kLanes) * share;
        writer.store_four(to + i, four, rest...);
      };
      Index done = 0;
      for (; done + kFour <= columns; done += kFour) write(done);
      if (done < columns) write(done, columns - done);
    }
  }
}

}  // namespace

void softmax_to_bytes(const ByteSoftmax& how, const void* x, Index rows, void* y, float* scratch) {
  auto* const to = static_cast<uint8_t*>(y);
  if (how.storage == Storage::i8) return softmax_rows(how, static_cast<const int8_t*>(x), rows, to, scratch);
  softmax_rows(how, static_cast<const uint8_t*>(x), rows, to, scratch);
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
