#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "base/cadence.h"
#include "base/code_trail.h"
#include "base/cpu.h"
#include "base/index.h"
#include "base/sharing_trials.h"

namespace slipstream {

// Runs loops on several threads, the caller among them. One caller at a time.
//
// Each thread starts on its own contiguous share of a loop, so it meets the same rows in successive layers, and then
// takes from the others. A loop ends when its tasks are done, not when every thread has arrived: a worker that is
// asleep, descheduled or on a slow core delays nobody beyond the task that it holds.
//
// Workers start at the first loop that needs them, spin between loops and sleep soon after the last one. If a thread
// cannot be created, or was lost to `fork`, the loop still completes. No more start than `count_cores` then has room
// for: the others could only take turns from them.
class ThreadPool {
 public:
  explicit ThreadPool(int threads, int (*count_cores)() = cores_in_mask);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return threads_; }
  // Workers fetch it when they wake.
  CodeTrail& trail() { return trail_; }

  using Clock = std::chrono::steady_clock;

  // How long the same work took before. Sleeping workers and empty caches make an inference after a pause another case.
  struct History {
    Clock::duration time_after_pause = Clock::duration::max();
    SharingTrials after_pause{2, {}};
    SharingTrials in_a_row{3, std::chrono::milliseconds(1)};  // A round outlasts the waking of the workers.
  };

  // Lasts as long as one inference, and wakes sleeping workers ahead of its loops, unless the caller is to run it
  // alone. That is so where trials found it no slower. It is also so for a short one after a pause, to which the
  // workers would come too late, unless inferences come at so even a pace that they can wake by themselves just before
  // the next.
  class Inference {
   public:
    Inference(ThreadPool& pool, History& history);
    ~Inference();
    Inference(const Inference&) = delete;
    Inference& operator=(const Inference&) = delete;

   private:
    ThreadPool& pool_;
    History* history_ = nullptr;  // Null while the pool has no workers.
    bool follows_pause_ = false;
    Clock::time_point start_;
  };

  // Calls `task(index, thread)` once for each index in [0, count), with thread in [0, threads()). If a task throws,
  // the others still run and the exception is then thrown here.
  template <class Task>
  void parallel_for(Index count, const Task& task) {
    if (count <= 1 || threads_ == 1 || is_alone_) {
      for (Index index = 0; index < count; ++index) task(index, 0);
      return;
    }
    run(count, &task,
        [](const void* closure, Index index, int thread) { (*static_cast<const Task*>(closure))(index, thread); });
  }

 private:
  using Call = void (*)(const void* closure, Index index, int thread);
  class Team;

  void run(Index count, const void* closure, Call call);
  void forget_team_after_fork();

  int threads_;
  int (*count_cores_)();
  CodeTrail trail_;
  std::unique_ptr<Team> team_;
  bool is_alone_ = false;
  std::optional<Cadence::Span> next_call_;
  bool workers_expect_call_ = false;
  Clock::time_point last_end_;  // Of any inference.
  Cadence cadence_;             // Of those after a pause.
};

}  // namespace slipstream
