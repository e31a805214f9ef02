// Asks for a product's Upcoming memory, a share with each tile. A cache line for every four steps is about what memory
// delivers.
#pragma once

#include "kernels/gemm.h"
#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

class Fetcher {
 public:
  static constexpr Index kBytesPerStep = 16;

  SLIPSTREAM_INLINE explicit Fetcher(const GemmCall& call)
      : upcoming_(call.upcoming != nullptr && call.upcoming->next < call.upcoming->end ? call.upcoming : nullptr),
        share_(kBytesPerStep * call.segment_count * call.segment_steps) {}

  // For a tile that fetches its share as it goes. Null if nothing is left.
  SLIPSTREAM_INLINE const std::byte* take_share() { return upcoming_ != nullptr ? take(share_) : nullptr; }

  // For one that does not. More at once would fill the queue of misses.
  SLIPSTREAM_INLINE void fetch_at_once() {
    if (upcoming_ == nullptr) return;
    const Index bytes = least<Index>((share_ + 127) & ~Index{127}, 1024);
    for (const std::byte *next = take(bytes), *end = next + bytes; next != end; next += 128) {
      __builtin_prefetch(next, 0, 2);
      __builtin_prefetch(next + 64, 0, 2);
    }
  }

 private:
  SLIPSTREAM_INLINE const std::byte* take(Index bytes) {
    const std::byte* const first = upcoming_->next;
    if ((upcoming_->next += bytes) >= upcoming_->end) upcoming_ = nullptr;
    return first;
  }

  Upcoming* upcoming_;
  Index share_;
};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
