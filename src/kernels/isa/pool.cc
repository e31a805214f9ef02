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

// to[i] = finish(the fold of source(tap)[i] over the taps). With kHasSlack, a whole vector can be read anywhere.
template <class Fold, bool kHasSlack>
SLIPSTREAM_INLINE void fold_run(auto source, Index taps, Index count, auto finish, typename Fold::Out* to) {
  using Vector = typename Fold::Vector;
  constexpr Index kEach = kVectorBytes / sizeof *to;
  const auto fold = [&]<int kVectors>(Vector(&folded)[kVectors], Index at, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) folded[v] =
        taps > 0 ? Fold::read(source(0) + at + v * kEach, rest...) : Fold::neutral();
    for (Index tap = 1; tap < taps; ++tap) {
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) folded[v] =
          Fold::combine(folded[v], Fold::read(source(tap) + at + v * kEach, rest...));
    }
  };
  Vector one[1], four[4];
  if (count < kEach) {
    kHasSlack ? fold(one, 0) : fold(one, 0, count);
    return store_bytes(to, as<U8>(finish(one[0])), count * Index{sizeof *to});
  }
  Index done = 0;
  for (; done + 4 * kEach <= count; done += 4 * kEach) {
    fold(four, done);
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) store_raw(to + done + v * kEach, finish(four[v]));
  }
  for (; done < count; done += kEach) {
    const Index at = least(done, count - kEach);
    fold(one, at);
    store_raw(to + at, finish(one[0]));
  }
}

template <class Fold>
[[gnu::noinline]] void fold_down(const PoolCall call) {
  leave_trail();
  using In = typename Fold::In;
  const bool is_dense = call.input_step == call.channels * Index{sizeof(In)};
  const Index runs = is_dense ? 1 : call.input_width, count = call.channels * (is_dense ? call.input_width : 1);
  for (Index run = 0; run < runs; ++run) {
    fold_run<Fold, false>(
        [&](Index line) { return reinterpret_cast<const In*>(call.lines[line] + run * call.input_step); },
        call.line_count, count, [](auto x) { return x; },
        reinterpret_cast<typename Fold::Out*>(call.columns) + run * count);
  }
}

// `finishing(terms)` gives the function that makes results of folds over that many values.
template <class Fold>
[[gnu::noinline]] void fold_across(const PoolCall call, auto finishing) {
  leave_trail();
  using T = typename Fold::Out;
  const bool is_dense = call.stride == 1 && call.out_step == call.channels * Index{sizeof(T)};
  for (Index x = 0, pixels = 0; x < call.width; x += pixels) {
    const Index start = x * call.stride - call.before, first = greatest<Index>(start, 0);
    const Index taps = least(start + call.window, call.input_width) - first;
    // A window that the edge cuts is alone. The others are alike, and at stride 1 they make one run.
    pixels = taps < call.window ? 1 : least(call.width - x, (call.input_width - call.window - start) / call.stride + 1);
    const auto finish = finishing(greatest<Index>(1, taps * call.line_count));
    const Index runs = is_dense ? 1 : pixels, count = call.channels * (is_dense ? pixels : 1);
    for (Index run = 0; run < runs; ++run) {
      const T* columns = reinterpret_cast<const T*>(call.columns) + (first + run * call.stride) * call.channels;
      fold_run<Fold, true>([&](Index tap) { return columns + tap * call.channels; }, taps, count, finish,
                           reinterpret_cast<T*>(call.out + (x + run) * call.out_step));
    }
  }
}

// Whole windows of two by two pixels, side by side, share nothing between them, and so need only one pass.
bool halves_image(const PoolCall& call) {
  return call.line_count == 2 && call.window == 2 && call.stride == 2 && call.before == 0 &&
         call.input_width >= 2 * call.width;
}

// Only AVX-512 reads part of a vector at little cost.
bool has_quick_reads(Index pixel_bytes) { return pixel_bytes >= (kLanes == 16 ? 8 : kVectorBytes); }

template <class Fold>
[[gnu::noinline]] void fold_squares(const PoolCall call, auto finishing) {
  const auto finish = finishing(4);
  using In = typename Fold::In;
  using T = typename Fold::Out;
  constexpr Index kEach = kVectorBytes / sizeof(T);
  const auto sweep = [&](Index channel, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
    const std::byte *upper = call.lines[0] + channel * sizeof(In), *lower = call.lines[1] + channel * sizeof(In);
    std::byte* to = call.out + channel * sizeof(T);
    for (Index x = 0; x < call.width;
         ++x, upper += 2 * call.input_step, lower += 2 * call.input_step, to += call.out_step) {
      const auto column = [&](Index offset) SLIPSTREAM_INLINE_LAMBDA {
        return Fold::combine(Fold::read(reinterpret_cast<const In*>(upper + offset), rest...),
                             Fold::read(reinterpret_cast<const In*>(lower + offset), rest...));
      };
      const auto result = finish(Fold::combine(column(0), column(call.input_step)));
      if constexpr (sizeof...(rest) == 0) {
        store_raw(to, result);
      } else {
        store_bytes(to, as<U8>(result), call.channels * Index{sizeof(T)});
      }
    }
  };
  if (call.channels < kEach) return sweep(0, call.channels);
  for (Index next = 0; next < call.channels; next += kEach) sweep(least(next, call.channels - kEach));
}

template <class T>
void pool_bytes(const PoolCall& call) {
  using Vector = typename ByteMaximum<T>::Vector;
  const Vector min = Vector{} + static_cast<T>(call.bounds.min), max = Vector{} + static_cast<T>(call.bounds.max);
  const auto finishing = [=](Index) { return [=](Vector x) { return least(greatest(x, min), max); }; };
  if (halves_image(call) && has_quick_reads(call.channels)) return fold_squares<ByteMaximum<T>>(call, finishing);
  fold_down<ByteMaximum<T>>(call);
  fold_across<ByteMaximum<T>>(call, finishing);
}

template <PoolKind kKind>
void fold_floats_down(const PoolCall& call) {
  if (call.storage == Storage::f32) return fold_down<FloatFold<float, kKind>>(call);
  if (call.storage == Storage::i16 || kKind == PoolKind::max) return fold_down<FloatFold<int16_t, kKind>>(call);
  if constexpr (kKind == PoolKind::average) {
    call.storage == Storage::i8 ? fold_down<FloatFold<int8_t, kKind>>(call)
                                : fold_down<FloatFold<uint8_t, kKind>>(call);
  }
}

void pool_line(const PoolCall& call) {
  leave_trail();
  if (pools_bytes(call.kind, call.storage))
    return call.storage == Storage::i8 ? pool_bytes<int8_t>(call) : pool_bytes<uint8_t>(call);
  const F32 min = splat(call.bounds.min), max = splat(call.bounds.max), zero = splat(call.zero);
  const bool in_squares = halves_image(call) && has_quick_reads(4 * call.channels);
  if (call.kind == PoolKind::max) {
    using Maximum = FloatFold<float, PoolKind::max>;
    const auto finishing = [=](Index) { return [=](F32 x) { return clamp(x - zero, min, max); }; };
    if (in_squares && call.storage == Storage::f32) return fold_squares<Maximum>(call, finishing);
    fold_floats_down<PoolKind::max>(call);
    return fold_across<Maximum>(call, finishing);
  }
  using Sum = FloatFold<float, PoolKind::average>;
  if (call.kind == PoolKind::l2) {
    fold_down<FloatFold<float, PoolKind::l2>>(call);
    return fold_across<Sum>(
        call, [=](Index terms) { return [=](F32 x) { return clamp(sqrt(x / static_cast<float>(terms)), min, max); }; });
  }
  const auto of_floats = [=](Index terms) {
    return [=, share = 1 / static_cast<float>(terms)](F32 x) { return clamp(x * share, min, max); };
  };
  const auto of_integers = [=](Index terms) {
    return [=](F32 x) {
      const I32 size = __builtin_convertvector(abs(x) / static_cast<float>(terms) + 0.5F, I32);
      return clamp(with_sign_of(to_float(size), x) - zero, min, max);
    };
  };
  if (in_squares && call.storage != Storage::i16) {
    if (call.storage == Storage::f32) return fold_squares<Sum>(call, of_floats);
    if (call.storage == Storage::i8) return fold_squares<FloatFold<int8_t, PoolKind::average>>(call, of_integers);
    return fold_squares<FloatFold<uint8_t, PoolKind::average>>(call, of_integers);
  }
  fold_floats_down<PoolKind::average>(call);
  call.storage == Storage::f32 ? fold_across<Sum>(call, of_floats) : fold_across<Sum>(call, of_integers);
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
