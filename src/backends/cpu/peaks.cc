#include "backends/cpu/peaks.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/buffer.h"
#include "base/float_mode.h"
#include "kernels/gemm.h"

namespace slipstream::cpu {
namespace {

// The best of many short tries, since interruptions only ever slow one down.
template <class Work>
double best_rate(Work work) {
  double best = 0;
  for (int attempt = 0; attempt < 30; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    const auto amount = static_cast<double>(work());
    best = std::max(best, amount / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace

Peaks measure_peaks(const kernels::Table& kernels) {
  const KernelFloatMode mode;
  const auto macs = [&](kernels::WeightKind kind) {
    return best_rate([&] { return kernels.gemm->spin(kind, 100'000); });
  };
  const double quads = kernels.tiles != nullptr ? best_rate([&] { return kernels.tiles->spin(1000); })
                                                : macs(kernels::WeightKind::i8_quads);
  constexpr Index kBytes = 4 << 20;
  const Buffer from = Buffer::zeroed(kBytes), to = Buffer::zeroed(kBytes);
  std::memset(from.data(), 1, kBytes);  // Untouched pages would all be the same one.
  const double bytes = best_rate([&] {
    for (Index offset = 0; offset < kBytes; offset += 1024) {  // Pieces that are too short for a streaming copy.
      std::memcpy(to.data() + offset, from.data() + offset, from.size() / (kBytes / 1024));
    }
    return 2 * kBytes;
  });
  return {macs(kernels::WeightKind::f32), quads, macs(kernels::WeightKind::i16_pairs), bytes};
}

}  // namespace slipstream::cpu
