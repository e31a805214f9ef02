#include "base/sharing_trials.h"

#include <algorithm>

namespace slipstream {

void SharingTrials::note(int threads, Duration time) {
  // A longer inference gains by its workers anywhere, and a trial without them would show.
  constexpr Duration kMostTimeAlone = std::chrono::milliseconds(1);
  constexpr int kMostPatience = 16;
  Rounds& rounds = threads == 1 ? alone_ : shared_;
  rounds.total += time;
  rounds.shortest = std::min(rounds.shortest, time);
  if (++rounds.calls < least_calls_ || rounds.total < least_time_) return;
  rounds = {.result = rounds.shortest};

  const bool is_faster_alone = alone_.result <= shared_.result;
  if (threads == 1) {
    prefers_alone_ = prefers_alone_ && is_faster_alone && ++rounds_alone_ < patience_;
    return;
  }
  rounds_alone_ = 0;
  prefers_alone_ = shared_.result * threads < kMostTimeAlone && (is_faster_alone || alone_.result == Duration::max());
  patience_ = is_faster_alone ? std::min(2 * patience_, kMostPatience) : 1;
}

}  // namespace slipstream
