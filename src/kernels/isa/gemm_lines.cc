// Byte products of at most two vectors of columns, at 512 bits. Their tiles are short, so the ends of lines would take
// much of their time. Here a line ends with a whole tile, which overlaps the one before it.
#include "kernels/isa/gemm_loops.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// The segments are three pixels each, and rows are one pixel apart. Then what is broadcast serves three rows.
SLIPSTREAM_INLINE bool slides(const GemmCall& call) {
  return 4 * call.segment_steps == 3 * call.activations.step && call.activations.step % 4 == 0;
}

template <int kRows, int kVectors>
SLIPSTREAM_INLINE void sum_sliding(I32 (&sums)[kRows][kVectors], const GemmCall& call, const SpacedRows& rows) {
  constexpr int kTaps = 3, kPixels = kRows + kTaps - 1, kHeld = 6;
  SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
    const I32 start = first_sums<I32>(call, v * kLanes);
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = start;
  }
  const Index pixel_bytes = call.activations.step, tap_bytes = pixel_bytes / 4 * kVectors * kVectorBytes;
  const std::byte* pixels[kHeld];
  hold_rows(pixels, rows);
  const std::byte* weights = call.weights;
  for (Index segment = 0; segment < call.segment_count; ++segment, weights += (kTaps - 1) * tap_bytes) {
    for (Index k = call.segments[segment], end = k + pixel_bytes; k != end; k += 4) {
      U8 w[kTaps][kVectors];
      SLIPSTREAM_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
        SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
          w[tap][v] = load_raw<U8>(weights + tap * tap_bytes + v * kVectorBytes);
        }
      }
      weights += kVectors * kVectorBytes;
      Index offset = k;
      SLIPSTREAM_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel) {
        if (pixel > 0 && pixel % kHeld == 0) offset += kHeld * pixel_bytes;
        asm("" : "+r"(offset));  // One index for each six pixels.
        const U8 quad = as<U8>(splat(load_raw<int32_t>(pixels[pixel % kHeld] + offset)));
        SLIPSTREAM_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
          if (pixel < tap || pixel - tap >= kRows) continue;
          I32(&row)[kVectors] = sums[pixel - tap];
          SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) row[v] = dot_quads(row[v], quad, w[tap][v]);
        }
      }
    }
  }
}

template <int kRows, int kVectors, Form kForm>
[[gnu::noinline]] void multiply_lines(const GemmCall& given) {
  leave_trail();
  const GemmCall call = given;  // A copy, which no store of bytes can change.
  Fetcher fetcher(call);
  int32_t notes[kRows + 4];  // They are written eight at a time.
  for (RowCursor cursor(call); cursor.left() > 0;) {
    const Index count = least(cursor.left(), cursor.left_in_line());
    SpacedRows rows = cursor.spaced(notes);
    for (Index left = count - kRows;; left -= kRows) {
      for (int r = 0; r < kRows && call.weight_zero != 0; r += 4)
        take_notes<QuadWeights, 4>(call, EvenAddresses{rows.activations[r], rows.activations.step}, notes + r);
      I32 sums[kRows][kVectors];
      if (slides(call)) {
        fetcher.fetch_at_once();
        sum_sliding(sums, call, rows);
      } else if constexpr (kVectors == 1 && kRows <= 2 * kTileRows) {
        gains_by_pairing<QuadWeights>(call) ? Paired<QuadWeights>::sum(sums, call, rows, 0, fetcher)
                                            : sum_tile<QuadWeights>(sums, call, rows, 0, fetcher);
      } else {
        sum_tile<QuadWeights>(sums, call, rows, 0, fetcher);
      }
      add_outliers(sums, call, rows, 0);
      finish_sums<QuadWeights, kForm>(sums, call, rows, 0, call.columns);
      if (left <= 0) break;
      rows.skip(static_cast<int>(least<Index>(left, kRows)));
    }
    cursor.skip(count);
  }
}

template <int kRows, int kVectors>
void multiply_lines_in_form(const GemmCall& call) {
  if constexpr (kCompilesForms) {
    constexpr Form kToBytes = kRequantizes | kSaturates, kToWholeFloats = kRequantizes | kToFloats | kRounds;
    const bool is_plain = call.columns % kLanes == 0 && call.row_scales == nullptr;
    const Form form = is_plain ? form_of(call.epilogue, call.columns) : kAnyForm;
    if (serves(kToBytes, form)) return multiply_lines<kRows, kVectors, kToBytes>(call);
    if (serves(kToWholeFloats, form)) return multiply_lines<kRows, kVectors, kToWholeFloats>(call);
  }
  multiply_lines<kRows, kVectors, kAnyForm>(call);
}

// Takes the taller tile unless it repeats more rows. Returns whether either suits the lines.
template <int kTall, int kShort, int kVectors>
SLIPSTREAM_INLINE bool multiply_if_long(const GemmCall& call) {
  const Index first = least(call.rows, call.width - call.first_x), rest = call.rows - first;
  const Index last = rest == 0 ? first : (rest - 1) % call.width + 1, shortest = least(first, last);
  const Index typical = least(call.rows, call.width);
  const auto waste = [&](Index tile) { return round_up(typical, tile) - typical; };
  // Whole lines save each row the time of a few steps, which the repeated rows of a deep product use up.
  constexpr Index kSavedSteps = kVectors == 1 ? 10 : 3;
  const auto suits = [&](Index tile) {
    return shortest >= tile && waste(tile) * call.segment_count * call.segment_steps <= kSavedSteps * typical;
  };
  // Only the shorter one has registers for pairs of steps.
  const bool pairs =
      kVectors == 1 && !slides(call) && gains_by_pairing<QuadWeights>(call) && 8 * waste(kShort) <= typical;
  if (!pairs && suits(kTall) && 16 * waste(kTall) <= 16 * waste(kShort) + typical) {
    multiply_lines_in_form<kTall, kVectors>(call);
  } else if (suits(kShort)) {
    multiply_lines_in_form<kShort, kVectors>(call);
  } else {
    return false;
  }
  return true;
}

}  // namespace

bool multiply_narrow_lines(const GemmCall& call) {
  leave_trail();
  // A residual may lie where the result goes, and would then be added twice.
  if (call.columns > 2 * kLanes || call.epilogue.residual_columns > 0) return false;
  if (steps_side_by_side<QuadWeights>(call, 0) > 1) return false;
  return call.columns > kLanes ? multiply_if_long<12, 8, 2>(call) : multiply_if_long<16, 12, 1>(call);
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
