#include "base/cadence.h"

#include <algorithm>
#include <utility>

namespace slipstream {

std::optional<Cadence::Span> Cadence::next_after(Clock::time_point call) {
  constexpr Clock::duration kMostMargin = std::chrono::milliseconds(2);
  const std::optional<Clock::time_point> before = std::exchange(last_call_, call);
  if (!before) return std::nullopt;
  periods_ = {call - *before, periods_[0], periods_[1]};

  auto sorted = periods_;
  std::sort(sorted.begin(), sorted.end());
  const auto [shortest, period, longest] = sorted;
  const Clock::duration margin = std::min(period / 32, kMostMargin);
  if (std::min(period - shortest, longest - period) >= margin) return std::nullopt;
  return Span{call + period - margin, call + period + margin};
}

}  // namespace slipstream
