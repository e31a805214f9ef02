#include "kernels/convert.h"

#include "kernels/isa/fixed_point.h"
#include "kernels/simd/byte_table.h"
#include "kernels/simd/stored.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// Calls `row(from, to, count)` for each run, or once if the runs touch.
template <class From, class To, class Row>
SLIPSTREAM_INLINE void for_each_run(const void* from, Index from_step, Index rows, Index columns, void* to,
                                    Index to_step, Row row) {
  if (from_step == columns * Index{sizeof(From)} && to_step == columns * Index{sizeof(To)}) {
    columns *= rows;
    rows = 1;
  }
  for (Index r = 0; r < rows; ++r) {
    row(reinterpret_cast<const From*>(static_cast<const std::byte*>(from) + r * from_step),
        reinterpret_cast<To*>(static_cast<std::byte*>(to) + r * to_step), columns);
  }
}

template <class Body>
SLIPSTREAM_INLINE void with_type(Storage storage, Body body) {
  switch (storage) {
    case Storage::f32:
      return body(float{});
    case Storage::i32:
      return body(int32_t{});
    case Storage::i16:
      return body(int16_t{});
    case Storage::i8:
      return body(int8_t{});
    case Storage::u8:
      return body(uint8_t{});
    case Storage::f16:
      return body(Half{});
  }
}

void decode(const void* from, Index from_step, const Encoding& encoding, Index rows, Index columns, float* to) {
  leave_trail();
  with_type(encoding.storage, [&, scale = encoding.scale, zero = encoding.zero]<class T>(T) {
    // A short row takes one whole vector, which runs on into the rows after it, while those are enough.
    if (columns < kLanes && columns > 0 && (from_step == 0 || from_step > columns * Index{sizeof(T)})) {
      const F32 same =
          from_step == 0 && rows > 0 ? load_real(static_cast<const T*>(from), scale, zero, columns) : F32{};
      for (; rows * columns >= kLanes; --rows, to += columns, from = static_cast<const std::byte*>(from) + from_step)
        store(to, from_step == 0 ? same : load_real(static_cast<const T*>(from), scale, zero));
    }
    for_each_run<T, float>(from, from_step, rows, columns, to, 4 * columns, [=](const T* in, float* out, Index count) {
      for_each_vector(count,
                      [=](Index i, auto... rest) { store(out + i, load_real(in + i, scale, zero, rest...), rest...); });
    });
  });
}

void decode_repeated(const void* from, Index from_step, const Encoding& encoding, Index rows, Index columns,
                     float* to) {
  if (from_step == 0) {
    columns *= rows;
    rows = 1;
  }
  with_type(encoding.storage, [&]<class T>(T) {
    for (Index r = 0; r < rows; ++r) {
      const auto stored = load_raw<T>(static_cast<const std::byte*>(from) + r * from_step);
      float real = 0;
      if constexpr (std::is_same_v<T, Half>) {
        real = slipstream::to_float(stored);
      } else {
        real = static_cast<float>(stored - static_cast<decltype(+stored)>(encoding.zero));
      }
      const F32 value = splat(real * encoding.scale);
      for (Index i = 0; i < columns; i += kLanes) store(to + r * columns + i, value);
    }
  });
}

// From about 2 KB on, glibc copies with a string instruction that is several times slower than vectors on AMD.
constexpr Index kLongCopy = 1 << 20;

void copy(const void* from, Index from_step, Index rows, Index bytes, void* to, Index to_step) {
  for_each_run<char, char>(from, from_step, rows, bytes, to, to_step, [](const char* in, char* out, Index count) {
    if (count <= 64) return copy_few(out, in, count);
    if (count > kLongCopy) return static_cast<void>(__builtin_memcpy(out, in, count));
    for (Index i = 0; i < count - 64; i += 64) {
      SLIPSTREAM_UNROLL for (int v = 0; v < 64; v += kVectorBytes) store_raw(out + i + v, load_raw<U8>(in + i + v));
      asm("" : "+r"(i));  // Or the compiler turns the loop back into a call.
    }
    __builtin_memcpy(out + count - 64, in + count - 64, 64);
  });
}

// Takes whole groups of four vectors if the bounds are those of the bytes, and returns how many values that was.
template <class T>
SLIPSTREAM_INLINE Index encode_saturating([[maybe_unused]] const float* in, [[maybe_unused]] float multiplier,
                                          [[maybe_unused]] Bounds bounds, [[maybe_unused]] int32_t zero,
                                          [[maybe_unused]] Index count, [[maybe_unused]] T* out) {
  Index i = 0;
#ifdef SLIPSTREAM_PACKS_BYTES
  if constexpr (sizeof(T) == 1) {
    if (bounds.min != static_cast<float>((std::is_signed_v<T> ? -128 : 0) - zero)) return 0;
    for (; i + kVectorBytes <= count; i += kVectorBytes) {
      I32 four[4];
      SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) four[v] =
          round_to_int(at_most(load(in + i + v * kLanes) * multiplier, splat(bounds.max)));
      store_raw(out + i, pack_bytes<T>(four, I16{} + static_cast<int16_t>(zero)));
    }
  }
#endif
  return i;
}

void round_to_halves(const float* from, Index count, Half* to) {
  for_each_vector(count, [=](Index i, auto... rest) { store(to + i, load(from + i, rest...), rest...); });
}

void encode(const float* from, float multiplier, Bounds bounds, int32_t zero, bool rounds, Index rows, Index columns,
            Storage storage, void* to, Index to_step) {
  leave_trail();
  if (storage == Storage::f32 && !rounds) return copy(from, 4 * columns, rows, 4 * columns, to, to_step);
  const auto scaled = [=](F32 x) { return clamp(x * multiplier, splat(bounds.min), splat(bounds.max)); };
  with_type(storage, [&]<class T>(T) {
    for_each_run<float, T>(from, 4 * columns, rows, columns, to, to_step, [=](const float* in, T* out, Index count) {
      if constexpr (std::is_same_v<T, float>) {
        for_each_vector(
            count, [=](Index i, auto... rest) { store(out + i, round_even(scaled(load(in + i, rest...))), rest...); });
      } else if constexpr (std::is_same_v<T, Half>) {
        round_to_halves(in, count, out);
      } else if constexpr (sizeof(T) < 4) {
        const auto whole = [=](F32 x) { return round_to_int(scaled(x)) + zero; };
        Index done = encode_saturating(in, multiplier, bounds, zero, count, out);
        for (; done + 2 * kLanes <= count; done += 2 * kLanes) {
          store_narrowed(out + done, whole(load(in + done)), whole(load(in + done + kLanes)));
        }
        for_each_vector(count - done, [=](Index i, auto... rest) {
          store_ints(out + done + i, whole(load(in + done + i, rest...)), rest...);
        });
      }
    });
  });
}

// Calls `body(position)` for whole groups of kGroup, the last overlapping the one before; `one` if there are too few.
template <int kGroup, class Body, class One>
SLIPSTREAM_INLINE void for_each_group(Index count, Body body, One one) {
  if (count < kGroup) {
    for (Index i = 0; i < count; ++i) one(i);
    return;
  }
  for (Index i = 0; i < count - kGroup; i += kGroup) body(i);
  body(count - kGroup);
}

// Four rows share their sums across lanes. The last row stands in for those that are missing.
void round_by_length(const float* from, Index from_step, Index rows, Index columns, int16_t* to, Index to_step,
                     float* steps) {
  constexpr float kLength = 32700, kLeastSquares = 0x1p-90F;  // Far more than the squares that vanish.
  for (Index first = 0; first < rows; first += 4) {
    const float* values[4];
    SLIPSTREAM_UNROLL for (int r = 0; r < 4; ++r) values[r] = from + least(first + r, rows - 1) * (from_step / 4);
    F32 squares[4] = {};
    for_each_vector(columns, [&](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
      SLIPSTREAM_UNROLL for (int r = 0; r < 4; ++r) {
        const F32 value = load(values[r] + i, rest...);
        squares[r] = fma(value, value, squares[r]);
      }
    });
    const F32 lengths = sqrt(sum_lanes_of_four(squares) + kLeastSquares), factors = kLength / lengths;
    for (Index r = 0; r < least<Index>(4, rows - first); ++r) {
      steps[first + r] = lengths[r] * (1 / kLength);
      int16_t* out = to + (first + r) * (to_step / 2);
      const auto whole = [in = values[r], factor = splat(factors[r])](Index i, auto... rest) {
        return round_to_int(load(in + i, rest...) * factor);
      };
      Index done = 0;
      for (; done + 2 * kLanes <= columns; done += 2 * kLanes)
        store_narrowed(out + done, whole(done), whole(done + kLanes));
      for_each_vector(columns - done,
                      [&](Index i, auto... rest) { store_ints(out + done + i, whole(done + i, rest...), rest...); });
    }
  }
}

template <class T>
void restore_bytes(const void* from, Index from_step, int32_t offset, Index rows, Index columns, Storage storage,
                   void* to, Index to_step) {
  leave_trail();
  if (storage == Storage::i16) {
    for_each_run<T, int16_t>(from, from_step, rows, columns, to, to_step, [=](const T* in, int16_t* out, Index count) {
      for_each_group<2 * kLanes>(
          count, [=](Index i) { store_raw(out + i, load_as_shorts(in + i) + static_cast<int16_t>(offset)); },
          [=](Index i) { out[i] = static_cast<int16_t>(in[i] + offset); });
    });
    return;
  }
  for_each_run<T, uint8_t>(from, from_step, rows, columns, to, to_step, [=](const T* in, uint8_t* out, Index count) {
    const auto shift = static_cast<uint8_t>(offset);
    Index i = 0;
    for (; i + kVectorBytes <= count; i += kVectorBytes) store_raw(out + i, load_raw<U8>(in + i) + shift);
    if (i < count) store_bytes(out + i, load_bytes(in + i, count - i) + shift, count - i);
  });
}

void restore(const void* from, Index from_step, Storage from_storage, int32_t offset, Index rows, Index columns,
             Storage to_storage, void* to, Index to_step) {
  leave_trail();
  if (from_storage == to_storage && offset == 0)
    return copy(from, from_step, rows, columns * size_of(to_storage), to, to_step);
  if (to_storage != Storage::f32) {
    const auto kernel = from_storage == Storage::i8 ? restore_bytes<int8_t> : restore_bytes<uint8_t>;
    return kernel(from, from_step, offset, rows, columns, to_storage, to, to_step);
  }
  with_type(from_storage, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T> && sizeof(T) < 4) {
      for_each_run<T, float>(from, from_step, rows, columns, to, to_step, [=](const T* in, float* out, Index count) {
        for_each_group<kLanes>(
            count, [=](Index i) { store(out + i, to_float(load_ints(in + i) + offset)); },
            [=](Index i) { out[i] = static_cast<float>(in[i] + offset); });
      });
    }
  });
}

template <class T>
void pair_rows_of(const T* from, Index from_step, int32_t offset, Index rows, Index columns, std::byte* to,
                  Index to_step) {
  for (Index row = 0; row < rows; row += 2, from += 2 * from_step, to += to_step) {
    const T* next = row + 1 < rows ? from + from_step : from;
    const int32_t kept = row + 1 < rows ? -1 : 0xFFFF;
    auto* out = reinterpret_cast<int32_t*>(to);
    const auto pair = [=](auto first, auto second) {
      return (((first + offset) & 0xFFFF) | (second + offset) * 0x10000) & kept;
    };
    for_each_group<kLanes>(
        columns, [=](Index i) { store_raw(out + i, pair(load_ints(from + i), load_ints(next + i))); },
        [=](Index i) { out[i] = pair(from[i], next[i]); });
  }
}

void pair_rows(const void* from, Index from_step, Storage from_storage, int32_t offset, Index rows, Index columns,
               void* to, Index to_step) {
  auto* out = static_cast<std::byte*>(to);
  if (from_storage == Storage::i8)
    return pair_rows_of(static_cast<const int8_t*>(from), from_step, offset, rows, columns, out, to_step);
  pair_rows_of(static_cast<const uint8_t*>(from), from_step, offset, rows, columns, out, to_step);
}

void quad_rows(const void* from, Index from_step, int32_t offset, int32_t filler, Index rows, Index columns, void* to,
               Index to_step) {
  for (Index row = 0; row < rows; row += 4) {
    const uint8_t* lines[4];
    SLIPSTREAM_UNROLL for (int r = 0; r < 4; ++r) lines[r] =
        static_cast<const uint8_t*>(from) + least(row + r, rows - 1) * from_step;
    const uint32_t kept = ~0U >> 8 * (4 - least<Index>(rows - row, 4));
    const uint32_t others = static_cast<uint8_t>(filler) * 0x01010101U & ~kept;
    auto* out = reinterpret_cast<int32_t*>(static_cast<std::byte*>(to) + row / 4 * to_step);
    for_each_vector(columns, [&](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
      U32 quads = {};
      SLIPSTREAM_UNROLL for (int r = 0; r < 4; ++r) quads |= as<U32>(load_ints(lines[r] + i, rest...)) << 8 * r;
      quads = as<U32>(as<U8>(quads) + static_cast<uint8_t>(offset));
      store_ints(out + i, as<I32>((quads & kept) | others), rest...);
    });
  }
}

template <class T>
SLIPSTREAM_INLINE void rescale_run(const float* in, const Rescaling& how, Index count, T* out) {
  const auto steps = [&](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
    const I32 product = multiply_fractions(round_to_int(load(in + i, rest...)), load_ints(how.mantissas + i));
    return fixed::shift_right(product, load_raw<U32>(how.shifts + i), load_raw<U32>(how.halves + i));
  };
  const auto stored = [&](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
    return fixed::within(steps(i, rest...), how.min, how.max) + (std::is_integral_v<T> ? how.zero : 0);
  };
  Index done = 0;
#ifdef SLIPSTREAM_PACKS_BYTES
  if constexpr (sizeof(T) == 1) {
    const Bytes<T> min = Bytes<T>{} + static_cast<T>(how.min + how.zero);
    const Bytes<T> max = Bytes<T>{} + static_cast<T>(how.max + how.zero);
    for (; done + kVectorBytes <= count; done += kVectorBytes) {
      const I32 four[4] = {steps(done), steps(done + kLanes), steps(done + 2 * kLanes), steps(done + 3 * kLanes)};
      const auto bytes = as<Bytes<T>>(pack_bytes<T>(four, I16{} + static_cast<int16_t>(how.zero)));
      store_raw(out + done, least(greatest(bytes, min), max));
    }
  }
#endif
  for (; done + 2 * kLanes <= count; done += 2 * kLanes) {
    const I32 low = stored(done), high = stored(done + kLanes);
    if constexpr (std::is_same_v<T, float>) {
      store(out + done, to_float(low));
      store(out + done + kLanes, to_float(high));
    } else {
      store_narrowed(out + done, low, high);
    }
  }
  for_each_vector(count - done,
                  [&](Index i, auto... rest) { store(out + done + i, to_float(stored(done + i, rest...)), rest...); });
}

void rescale(const float* from, const Rescaling& given, Index rows, Index columns, void* to, Index to_step) {
  with_real_type(given.storage, [=, how = given]<class T>(T) {
    for (Index row = 0; row < rows; ++row)
      rescale_run(from + row * columns, how, columns,
                  reinterpret_cast<T*>(static_cast<std::byte*>(to) + row * to_step));
  });
}

void multiply_ints(const int32_t* from, int32_t factor, Index count, int32_t* to) {
  for_each_vector(count, [=](Index i, auto... rest) {
    store_ints(to + i, as<I32>(as<U32>(load_ints(from + i, rest...)) * static_cast<uint32_t>(factor)), rest...);
  });
}

void look_up_all(const uint8_t* from, const uint8_t* table, Index count, uint8_t* to) {
  const ByteTable entry_of{table};
  Index i = 0;
  for (; i + kVectorBytes <= count; i += kVectorBytes) store_raw(to + i, entry_of(load_raw<U8>(from + i)));
  for (; i < count; ++i) to[i] = table[from[i]];
}

#ifdef SLIPSTREAM_VECTORS_AVX512BW
// A permutation of bytes reads half the table.
[[gnu::target("avx512vbmi")]] void look_up_with_vbmi(const uint8_t* from, const uint8_t* table, Index count,
                                                     uint8_t* to) {
  __m512i quarters[4];
  SLIPSTREAM_UNROLL for (int i = 0; i < 4; ++i) quarters[i] = load_raw<__m512i>(table + i * kVectorBytes);
  for (Index i = 0; i < count; i += kVectorBytes) {
    const Index rest = count - i;
    const auto x = as<__m512i>(rest >= kVectorBytes ? load_raw<U8>(from + i) : load_bytes(from + i, rest));
    const auto entries =
        as<U8>(_mm512_mask_blend_epi8(_mm512_movepi8_mask(x), _mm512_permutex2var_epi8(quarters[0], x, quarters[1]),
                                      _mm512_permutex2var_epi8(quarters[2], x, quarters[3])));
    rest >= kVectorBytes ? store_raw(to + i, entries) : store_bytes(to + i, entries, rest);
  }
}
#else
constexpr LookUp look_up_with_vbmi = nullptr;
#endif

template <class T>
void truncate_to(const float* from, Index count, T* to) {
  constexpr int kDigits = 8 * sizeof(T) - (std::is_signed_v<T> ? 1 : 0);
  constexpr auto kBeyond = static_cast<float>(int64_t{1} << kDigits);
  constexpr auto kMost = static_cast<int32_t>((int64_t{1} << kDigits) - 1);
  for_each_vector(count, [=](Index i, auto... rest) {
    const F32 x = load(from + i, rest...), low = at_least(x, splat(std::is_signed_v<T> ? -kBeyond : 0));
    const I32 inside = __builtin_convertvector(x < kBeyond ? low : F32{}, I32);
    store_ints(to + i, x >= kBeyond ? splat(kMost) : inside, rest...);
  });
}

void narrow(const float* from, Index count, Storage storage, void* to) {
  if (storage == Storage::f16) return round_to_halves(from, count, static_cast<Half*>(to));
  if (storage == Storage::i32) return truncate_to(from, count, static_cast<int32_t*>(to));
  if (storage == Storage::i16) return truncate_to(from, count, static_cast<int16_t*>(to));
  if (storage == Storage::i8) return truncate_to(from, count, static_cast<int8_t*>(to));
  truncate_to(from, count, static_cast<uint8_t*>(to));
}

SLIPSTREAM_INLINE Bounds find_bounds(const float* first, Index step, Index rows, Index length) {
  constexpr int kWays = 4;
  F32 low[kWays] = {}, high[kWays] = {};
  const auto take = [&](int way, F32 x) {
    low[way] = at_most(low[way], x);
    high[way] = at_least(high[way], x);
  };
  for (Index row = 0; row < rows; ++row) {
    const float* from = first + row * step;
    Index count = length;
    for (; count >= kWays * kLanes; count -= kWays * kLanes, from += kWays * kLanes) {
      SLIPSTREAM_UNROLL for (int way = 0; way < kWays; ++way) take(way, load(from + way * kLanes));
    }
    for_each_vector(count, [&](Index i, auto... rest) { take(0, load(from + i, rest...)); });
  }
  SLIPSTREAM_UNROLL for (int way = 1; way < kWays; ++way) {
    take(0, low[way]);
    take(0, high[way]);
  }
  return {fold_lanes(low[0], [](F32 a, F32 b) { return at_most(a, b); }),
          fold_lanes(high[0], [](F32 a, F32 b) { return at_least(a, b); })};
}

Bounds bounds_of(const float* from, Index count) { return find_bounds(from, 0, 1, count); }
Bounds bounds_of_rows(const float* from, Index step, Index rows, Index count) {
  return find_bounds(from, step, rows, count);
}

}  // namespace

extern const ConvertKernels convert_kernels = {
    .decode = decode,
    .decode_repeated = decode_repeated,
    .encode = encode,
    .round_by_length = round_by_length,
    .restore = restore,
    .pair_rows = pair_rows,
    .quad_rows = quad_rows,
    .rescale = rescale,
    .narrow = narrow,
    .multiply_ints = multiply_ints,
    .look_up = look_up_all,
    .look_up_with_vbmi = look_up_with_vbmi,
    .bounds_of = bounds_of,
    .bounds_of_rows = bounds_of_rows,
};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
