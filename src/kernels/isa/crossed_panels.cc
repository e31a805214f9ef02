#include "kernels/isa/crossed_panels.h"

#include "kernels/isa/crossed_rows.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

constexpr int kVectors = kCrossedPanel / kLanes;
// A softmax's weights are mostly far below 1, and larger values would drown them.
constexpr int kExponent = -2;

void find_crosses(const float* panel, Index terms, float* crosses) {
  F32 sums[2][kVectors] = {};
  for (const float* const end = panel + steps_in_groups(terms) * kCrossedPanel; panel != end;
       panel += kCrossedSteps * kCrossedPanel) {
    constexpr int kRows = 2;
    SLIPSTREAM_EACH_IN_TILE {
      const float* const pair = panel + 2 * r * kCrossedPanel + v * kLanes;
      sums[r][v] = fma(load(pair), load(pair + kCrossedPanel), sums[r][v]);
    }
  }
  SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) store(crosses + v * kLanes, sums[0][v] + sums[1][v]);
}

struct PanelProduct {
  const float* rows;
  Index terms;
  const float *panel, *crosses;
  float* y;
};

// `finish(sum, its row's scale, vector, address)` gives what is stored there.
template <int kRows>
SLIPSTREAM_INLINE void multiply_panel_tile(const PanelProduct& p, Index first, auto finish) {
  const Index row_bytes = staged_row_bytes(p.terms), tail = 4 * round_up(p.terms, kLanes);
  const std::byte* a[kRows];
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
    a[r] = reinterpret_cast<const std::byte*>(p.rows) + (first + r) * row_bytes;
    asm("" : "+r"(a[r]));
  }
  F32 sums[kRows][kVectors];
  SLIPSTREAM_EACH_IN_TILE sums[r][v] = load_splat(a[r] + tail + 4 * kRowCrosses) - load(p.crosses + v * kLanes);
  const auto* const panel = reinterpret_cast<const std::byte*>(p.panel);
  add_crossed_slice<4 * kCrossedPanel>(sums, a, {0, p.terms}, panel, [](const std::byte* term, int v) {
    return load_raw<F32>(term + v * kVectorBytes);
  });
  float* const y = p.y + first * kCrossedPanel;
  SLIPSTREAM_EACH_IN_TILE {
    float* const to = y + r * kCrossedPanel + v * kLanes;
    store(to, finish(sums[r][v], load_splat(a[r] + tail + 4 * kRowScale), v, to));
  }
}

template <int kRows = 6>
SLIPSTREAM_INLINE void multiply_panel(const PanelProduct& p, Index count, auto finish, Index row = 0) {
  // Two tiles of four stand in for 6 + 2.
  for (; row + kRows <= count && (kRows != 6 || count - row != 8); row += kRows)
    multiply_panel_tile<kRows>(p, row, finish);
  if constexpr (kRows > 1) multiply_panel<(kRows > 4 ? 4 : kRows / 2)>(p, count, finish, row);
}

}  // namespace

void stage_for_panels(const Rows& rows, float* to) {
  constexpr Index kStart = 0;
  auto next_row = [&, row = Index{0}]() mutable { return reinterpret_cast<const std::byte*>(rows[row++]); };
  stage_rows<kExponent>(
      rows.count, {&kStart, 1, rows.length}, next_row, [](F32 x, Index) { return x; }, to,
      staged_row_bytes(rows.length) / 4);
}

void stage_panel(const float* panel, Index terms, float* to) {
  const Index end = terms * kCrossedPanel;
  for (Index lane = 0; lane < kCrossedPanel; lane += kLanes) {
    I32 largest = {};
    for (Index i = lane; i < end; i += kCrossedPanel) largest = greatest(largest, as<I32>(abs(load(panel + i))));
    const auto [factor, scale] = normalizer_for<kExponent>(largest);
    for (Index i = lane; i < end; i += kCrossedPanel) store(to + i, load(panel + i) * factor);
    store(to + end + kCrossedPanel + lane, scale + 0 * as<F32>(largest));
  }
  find_crosses(to, terms, to + end);
}

void multiply_staged_panel(const float* rows, Index count, Index terms, const float* panel, float* y) {
  const float *const crosses = panel + terms * kCrossedPanel, *const scales = crosses + kCrossedPanel;
  multiply_panel({rows, terms, panel, crosses, y}, count,
                 [=](F32 sum, F32 scale, int v, const float*) { return sum * (scale * load(scales + v * kLanes)); });
}

void multiply_weight_panel(const float* rows, Index count, Index terms, const float* panel, const F32* keep, float* y) {
  alignas(kVectorBytes) float crosses[kCrossedPanel];
  find_crosses(panel, terms, crosses);
  constexpr F32 kNothing[kVectors] = {};
  for (Index i = 0; keep == nullptr && i < count * kCrossedPanel; i += kLanes) store(y + i, F32{});
  const F32* const factors = keep != nullptr ? keep : kNothing;
  multiply_panel({rows, terms, panel, crosses, y}, count, [=](F32 sum, F32 scale, int v, const float* before) {
    return fma(sum, scale, load(before) * factors[v]);
  });
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
