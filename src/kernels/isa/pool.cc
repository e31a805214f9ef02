#include "kernels/pool.h"

#include "kernels/isa/finish.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// Each fold reads vectors of `In`, and makes vectors of `Out`.
template <class T>
struct ByteMaximum {
  using In = T;
  using Out = T;
  using Vector = Bytes<T>;

  SLIPSTREAM_INLINE static Vector neutral() { return Vector{} + T{std::is_signed_v<T> ? -128 : 0}; }
  SLIPSTREAM_INLINE static Vector read(const T* from) { return load_raw<Vector>(from); }
  SLIPSTREAM_INLINE static Vector read(const T* from, Index count) { return as<Vector>(load_bytes(from, count)); }
  SLIPSTREAM_INLINE static Vector combine(Vector a, Vector b) { return greatest(a, b); }
};

template <class T, PoolKind kKind>
struct FloatFold {
  using In = T;
  using Out = float;
  using Vector = F32;

  SLIPSTREAM_INLINE static F32 neutral() { return splat(kKind == PoolKind::max ? -kInfinity : 0.0F); }
  SLIPSTREAM_INLINE static F32 read(const T* from, auto... count) {
    const F32 value = load(from, count...);
    return kKind == PoolKind::l2 ? value * value : value;
  }
  SLIPSTREAM_INLINE static F32 combine(F32 a, F32 b) { return kKind == PoolKind::max ? maximum(a, b) : a + b; }
};

// Windows of the same size, `step` bytes apart. Each is folded down its columns and then across them.
struct Windows {
  const std::byte* const* lines;
  Index line_count, offset, taps, tap_step;
  Index count, step;
  Index channels;
  std::byte* out;
  Index out_step;

  bool are_empty() const { return taps <= 0 || line_count == 0; }  // They lie in the padding.
};

// Of vectors that lie `apart`, from `offset` in each line.
template <class Fold, int kVectors>
SLIPSTREAM_INLINE void fold_vectors(typename Fold::Vector (&folded)[kVectors], const Windows& windows, Index offset,
                                    Index apart, auto... rest) {
  const auto read = [&](Index line, int v) SLIPSTREAM_INLINE_LAMBDA {
    return Fold::read(reinterpret_cast<const typename Fold::In*>(windows.lines[line] + offset + v * apart), rest...);
  };
  const auto fold_column = [&](typename Fold::Vector(&column)[kVectors]) SLIPSTREAM_INLINE_LAMBDA {
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) column[v] = read(0, v);
    for (Index line = 1; line < windows.line_count; ++line) {
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) column[v] = Fold::combine(column[v], read(line, v));
    }
  };
  if (kVectors == 1 && windows.are_empty()) [[unlikely]] {
    folded[0] = Fold::neutral();
    return;
  }
  fold_column(folded);
  if (kVectors > 1 && windows.line_count == 1) {  // As in every second pass.
    for (Index tap = 1; tap < windows.taps; ++tap) {
      offset += windows.tap_step;
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) folded[v] = Fold::combine(folded[v], read(0, v));
    }
    return;
  }
  for (Index tap = 1; tap < windows.taps; ++tap) {
    typename Fold::Vector column[kVectors];
    offset += windows.tap_step;
    fold_column(column);
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) folded[v] = Fold::combine(folded[v], column[v]);
  }
}

// Stores vectors from this channel of window `x` on: that window's next ones if kAlongChannels, or else the next
// windows'. With kHasSlack, a whole vector can be read anywhere.
template <class Fold, int kVectors, bool kAlongChannels, bool kHasSlack>
SLIPSTREAM_INLINE void store_folded(const Windows& windows, Index x, Index channel, auto finish,
                                    [[maybe_unused]] auto... rest) {
  constexpr Index kIn = sizeof(typename Fold::In), kOut = sizeof(typename Fold::Out);
  const Index offset = windows.offset + x * windows.step + channel * kIn;
  const Index apart = kAlongChannels ? kVectorBytes / kOut * kIn : windows.step;
  typename Fold::Vector folded[kVectors];
  if constexpr (kHasSlack) {
    fold_vectors<Fold>(folded, windows, offset, apart);
  } else {
    fold_vectors<Fold>(folded, windows, offset, apart, rest...);
  }
  SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
    std::byte* const to =
        windows.out + x * windows.out_step + channel * kOut + v * (kAlongChannels ? kVectorBytes : windows.out_step);
    if constexpr (sizeof...(rest) == 0) {
      store_raw(to, finish(folded[v]));
    } else {
      store_bytes(to, as<U8>(finish(folded[v])), windows.channels * kOut);
    }
  }
}

// The last vector, and the last windows, overlap those before them.
template <class Fold, int kWindows, bool kHasSlack>
SLIPSTREAM_INLINE void fold_side_by_side(const Windows& windows, auto finish) {
  constexpr Index kEach = kVectorBytes / sizeof(typename Fold::Out);
  for (Index next_x = 0; next_x < windows.count; next_x += kWindows) {
    const Index x = least(next_x, windows.count - kWindows);
    if (windows.channels < kEach) {
      store_folded<Fold, kWindows, false, kHasSlack>(windows, x, 0, finish, windows.channels);
      continue;
    }
    for (Index next = 0; next < windows.channels; next += kEach)
      store_folded<Fold, kWindows, false, kHasSlack>(windows, x, least(next, windows.channels - kEach), finish);
  }
}

// Four vectors at a time share the loops over the window: those of one wide pixel, or with kByFours, those of four
// windows, whichever repeats fewer.
template <class Fold, bool kByFours, bool kHasSlack>
SLIPSTREAM_INLINE void fold_windows(const Windows& windows, auto finish) {
  constexpr Index kEach = kVectorBytes / sizeof(typename Fold::Out);
  const auto work = [&](Index vectors, Index together) {
    return round_up(windows.channels, vectors * kEach) * round_up(windows.count, together);
  };
  const bool by_fours = kByFours && windows.count >= 4 && !windows.are_empty();
  if (windows.channels >= 4 * kEach && !windows.are_empty() && (!by_fours || work(4, 1) <= work(1, 4))) {
    for (Index x = 0; x < windows.count; ++x) {
      for (Index channel = 0, last = windows.channels - 4 * kEach;; channel = least(channel + 4 * kEach, last)) {
        store_folded<Fold, 4, true, kHasSlack>(windows, x, channel, finish);
        if (channel == last) break;
      }
    }
  } else if (by_fours) {
    fold_side_by_side<Fold, 4, kHasSlack>(windows, finish);
  } else {
    fold_side_by_side<Fold, 1, kHasSlack>(windows, finish);
  }
}

// Windows that follow each other without a gap are one with more channels.
template <class Fold>
SLIPSTREAM_INLINE Windows joined(Windows windows) {
  if (windows.step == windows.channels * Index{sizeof(typename Fold::In)} &&
      windows.out_step == windows.channels * Index{sizeof(typename Fold::Out)}) {
    windows.channels *= windows.count;
    windows.count = 1;
  }
  return windows;
}

template <class Fold>
[[gnu::noinline]] void fold_down(const PoolCall& call) {
  leave_trail();
  const Index pixel_bytes = call.channels * Index{sizeof(typename Fold::Out)};
  fold_windows<Fold, false, false>(joined<Fold>({call.lines, call.line_count, 0, 1, 0, call.input_width,
                                                 call.input_step, call.channels, call.columns, pixel_bytes}),
                                   [](auto x) { return x; });
}

// Reads the call's lines, or else what fold_down made of them. `finishing(terms)` gives the function that makes results
// of folds over that many values.
template <class Fold>
[[gnu::noinline]] void fold_across(const PoolCall& call, bool reads_lines, auto finishing) {
  leave_trail();
  const std::byte* const columns = call.columns;
  const Index step = reads_lines ? call.input_step : call.channels * Index{sizeof(typename Fold::Out)};
  for (Index x = 0, pixels = 0; x < call.width; x += pixels) {
    const Index start = x * call.stride - call.before, first = greatest<Index>(start, 0);
    const Index taps = least(start + call.window, call.input_width) - first;
    // A window that the edge cuts is alone. The others are alike.
    pixels = taps < call.window ? 1 : call.width - x;
    while (pixels > 1 && start + (pixels - 1) * call.stride + call.window > call.input_width) --pixels;
    // The columns have slack, and below 512 bits lines are read only in whole vectors.
    fold_windows<Fold, true, (kLanes < 16)>(
        joined<Fold>({reads_lines ? call.lines : &columns, reads_lines ? call.line_count : 1, first * step, taps, step,
                      pixels, call.stride * step, call.channels, call.out + x * call.out_step, call.out_step}),
        finishing(greatest<Index>(1, taps * call.line_count)));
  }
}

// Only AVX-512 reads part of a vector at little cost.
bool has_quick_reads(Index pixel_bytes) { return pixel_bytes >= (kLanes == 16 ? 8 : kVectorBytes); }

// A first pass pays where it fills its vectors better, or where neighbouring windows share more than a column.
bool takes_one_pass(const PoolCall& call, Index pixel_bytes) {
  if (call.line_count == 1) return has_quick_reads(pixel_bytes);
  return pixel_bytes % kVectorBytes == 0 && call.stride > 1 && call.window <= call.stride + 1;
}

// Whole windows of two by two pixels, side by side, are common enough for loops of their own.
bool halves_image(const PoolCall& call, Index pixel_bytes) {
  return call.line_count == 2 && call.window == 2 && call.stride == 2 && call.before == 0 &&
         call.input_width >= 2 * call.width && has_quick_reads(pixel_bytes);
}

template <class Fold>
[[gnu::noinline]] void fold_squares(const PoolCall call, auto finishing) {
  leave_trail();
  const auto finish = finishing(4);
  using In = typename Fold::In;
  using T = typename Fold::Out;
  constexpr Index kEach = kVectorBytes / sizeof(T);
  const std::byte *upper = call.lines[0], *lower = call.lines[1];
  std::byte* to = call.out;
  const auto fold = [&](Index channel, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
    const auto column = [&](Index offset) SLIPSTREAM_INLINE_LAMBDA {
      return Fold::combine(Fold::read(reinterpret_cast<const In*>(upper + offset) + channel, rest...),
                           Fold::read(reinterpret_cast<const In*>(lower + offset) + channel, rest...));
    };
    return finish(Fold::combine(column(0), column(call.input_step)));
  };
  const auto for_each_square = [&](auto body) SLIPSTREAM_INLINE_LAMBDA {
    for (Index x = 0; x < call.width;
         ++x, upper += 2 * call.input_step, lower += 2 * call.input_step, to += call.out_step)
      body();
  };
  if (call.channels < kEach) {
    return for_each_square([&]() SLIPSTREAM_INLINE_LAMBDA {
      store_bytes(to, as<U8>(fold(0, call.channels)), call.channels * Index{sizeof(T)});
    });
  }
  const Index last = call.channels - kEach;
  for_each_square([&]() SLIPSTREAM_INLINE_LAMBDA {
    for (Index channel = 0; channel < last; channel += kEach) store_raw(to + channel * sizeof(T), fold(channel));
    store_raw(to + last * sizeof(T), fold(last));
  });
}

// For the folds that make what they read.
template <class Fold>
void fold_line(const PoolCall& call, auto finishing) {
  const Index pixel_bytes = call.channels * Index{sizeof(typename Fold::In)};
  if (halves_image(call, pixel_bytes)) return fold_squares<Fold>(call, finishing);
  if (takes_one_pass(call, pixel_bytes)) return fold_across<Fold>(call, true, finishing);
  fold_down<Fold>(call);
  fold_across<Fold>(call, false, finishing);
}

template <class T>
void pool_bytes(const PoolCall& call) {
  using Vector = typename ByteMaximum<T>::Vector;
  const Vector min = Vector{} + static_cast<T>(call.bounds.min), max = Vector{} + static_cast<T>(call.bounds.max);
  fold_line<ByteMaximum<T>>(call, [=](Index) { return [=](Vector x) { return least(greatest(x, min), max); }; });
}

void pool_line(const PoolCall& call) {
  leave_trail();
  if (pools_bytes(call.kind, call.storage))
    return call.storage == Storage::i8 ? pool_bytes<int8_t>(call) : pool_bytes<uint8_t>(call);
  const F32 min = splat(call.bounds.min), max = splat(call.bounds.max), zero = splat(call.zero);
  if (call.kind == PoolKind::max) {
    using Maximum = FloatFold<float, PoolKind::max>;
    const auto finishing = [=](Index) { return [=](F32 x) { return clamp(x - zero, min, max); }; };
    if (call.storage == Storage::f32) return fold_line<Maximum>(call, finishing);
    fold_down<FloatFold<int16_t, PoolKind::max>>(call);
    return fold_across<Maximum>(call, false, finishing);
  }
  using Sum = FloatFold<float, PoolKind::average>;
  if (call.kind == PoolKind::l2) {
    fold_down<FloatFold<float, PoolKind::l2>>(call);
    return fold_across<Sum>(call, false, [=](Index terms) {
      return [=](F32 x) { return clamp(sqrt(x / static_cast<float>(terms)), min, max); };
    });
  }
  if (call.storage == Storage::f32) {
    return fold_line<Sum>(call, [=](Index terms) {
      return [=, share = 1 / static_cast<float>(terms)](F32 x) { return clamp(x * share, min, max); };
    });
  }
  const auto finishing = [=](Index terms) {
    return [=](F32 x) {
      const I32 size = __builtin_convertvector(abs(x) / static_cast<float>(terms) + 0.5F, I32);
      return clamp(with_sign_of(to_float(size), x) - zero, min, max);
    };
  };
  const auto average = [&]<class T>(T /*element*/) {
    using Widening = FloatFold<T, PoolKind::average>;
    if constexpr (sizeof(T) == 1) {
      if (halves_image(call, 4 * call.channels)) return fold_squares<Widening>(call, finishing);
    }
    fold_down<Widening>(call);
    fold_across<Sum>(call, false, finishing);
  };
  if (call.storage == Storage::i16) return average(int16_t{});
  call.storage == Storage::i8 ? average(int8_t{}) : average(uint8_t{});
}

void finish_line(const float* values, Index width, Index first_channel, Index channels, const Epilogue& epilogue,
                 const Walk& residual, const Walk& out) {
  constexpr int kPixels = 4;
  for (Index x = 0; x < width; x += kPixels) {
    TileRows rows;
    const float* pixels[kPixels];
    SLIPSTREAM_UNROLL for (int p = 0; p < kPixels; ++p) {
      const Index own = least(x + p, width - 1);
      rows.out[p] = out.first + own * out.step;
      rows.residual[p] = residual.first + own * residual.step;
      pixels[p] = values + own * channels;
    }
    for_each_vector(channels, [&](Index channel, auto... rest) {
      F32 tile[kPixels][1];
      SLIPSTREAM_UNROLL for (int p = 0; p < kPixels; ++p) tile[p][0] = load(pixels[p] + channel);
      finish(tile, epilogue, rows, first_channel + channel, rest...);
    });
  }
}

}  // namespace

extern const PoolKernels pool_kernels = {.pool_line = pool_line, .finish_line = finish_line};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
