#pragma once

#include <chrono>

namespace slipstream {

// Finds out whether a short inference is sooner done by its caller alone. That depends on how far apart the cores are,
// which nothing tells, and which changes whenever a hypervisor moves them.
//
// Inferences are judged in rounds, each by its shortest time. The caller gets one round alone, and more for as long as
// that is no slower. The workers may only have been held up, so they get further rounds, at growing intervals.
class SharingTrials {
 public:
  using Duration = std::chrono::steady_clock::duration;

  // A round takes at least so many calls, and so long.
  SharingTrials(int calls, Duration time) : least_calls_(calls), least_time_(time) {}

  bool prefers_alone() const { return prefers_alone_; }

  // `threads` is 1 for an inference that ran alone, whether or not that was preferred.
  void note(int threads, Duration time);

 private:
  struct Rounds {
    int calls = 0;  // These three are of the current round.
    Duration total = {}, shortest = Duration::max();
    Duration result = Duration::max();  // Of the last.
  };

  int least_calls_;
  Duration least_time_;
  Rounds alone_, shared_;
  int rounds_alone_ = 0, patience_ = 1;
  bool prefers_alone_ = false;
};

}  // namespace slipstream
