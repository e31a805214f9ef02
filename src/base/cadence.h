#pragma once

#include <array>
#include <chrono>
#include <optional>

namespace slipstream {

// Foresees the next of a series of evenly spaced calls, such as a camera makes.
class Cadence {
 public:
  using Clock = std::chrono::steady_clock;
  struct Span {
    Clock::time_point from, until;
  };

  // Notes a call, and returns when the next is due: a span of at most 4 ms and a sixteenth of the period. There is none
  // unless two of the last three periods agree, so one late or dropped frame does not end a series.
  std::optional<Span> next_after(Clock::time_point call);

 private:
  std::optional<Clock::time_point> last_call_;
  std::array<Clock::duration, 3> periods_{};  // The latest first, and zero until they are known.
};

}  // namespace slipstream
