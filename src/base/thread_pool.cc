#include "base/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <exception>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/forks.h"

namespace slipstream {
namespace {

// Long enough to bridge a serial step or two calls in a row, which a wake-up would cost more than; short enough that
// an idle interpreter uses no processor time.
constexpr std::chrono::microseconds kSpinTime{1000};
// Waking a worker takes a tenth of a millisecond or more, and then its caches are empty.
constexpr std::chrono::microseconds kLeastTimeToWake{350};
// A longer inference would gain too little by workers that wait for it awake.
constexpr std::chrono::milliseconds kMostTimeToExpect{20};
// A spinning thread offers its core this often, in case the thread that it waits for needs it.
constexpr int kSpinsPerYield = 512;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

// May also return early, for no reason.
void sleep_while_equal(const std::atomic<uint32_t>& word, uint32_t value,
                       std::optional<std::chrono::nanoseconds> limit) {
  const auto [seconds, nanoseconds] = std::lldiv(limit ? limit->count() : 0, std::nano::den);
  const timespec timeout = {seconds, nanoseconds};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, limit ? &timeout : nullptr, nullptr, 0);
}

// One thread's part of a loop. A line can take a quarter of a microsecond to pass between cores, so all that a worker
// waits for and needs to begin is in this one.
struct alignas(kCacheLine) Share {
  std::atomic<uint64_t> range{0};  // The unclaimed tasks: the first in the low half, the end in the high half.
  std::atomic<uint32_t> epoch{0};  // Changes with each loop, and to wake the worker.
  const void* closure = nullptr;
  void (*call)(const void* closure, Index index, int thread) = nullptr;

  // The owner takes from the front and the others from the back. Returns -1 when none is left.
  Index claim(bool front) {
    uint64_t seen = range.load(std::memory_order_relaxed);
    while (static_cast<uint32_t>(seen) < seen >> 32) {
      const uint64_t rest = front ? seen + 1 : seen - (uint64_t{1} << 32);
      if (range.compare_exchange_weak(seen, rest, std::memory_order_acquire, std::memory_order_relaxed)) {
        return static_cast<Index>(front ? static_cast<uint32_t>(seen) : rest >> 32);
      }
    }
    return -1;
  }
};

// Keeps the application's signal handlers off threads that are started meanwhile.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t saved_{};
};

}  // namespace

class ThreadPool::Team {
 public:
  Team(int threads, const CodeTrail& trail) : shares_(threads), trail_(trail) {
    workers_.reserve(threads - 1);
    const SignalsBlocked blocked;
    try {
      for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
    } catch (const std::exception&) {
      return;  // The threads that exist take the shares of those that do not.
    }
  }

  ~Team() {
    stopping_.store(true);
    announce();
    for (std::thread& worker : workers_) worker.join();
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  int threads() const { return static_cast<int>(shares_.size()); }

  bool lost_to_fork() const { return forks_at_start_ != fork_count(); }

  bool has_sleepers() const { return sleepers_.load(std::memory_order_relaxed) != 0; }

  // Workers that go to sleep before the span wake at its start, and spin to its end. One that sees half of a new span
  // spins only up to the announcement, which must follow unless the span is empty.
  void expect(Cadence::Span span) {
    expected_until_.store(span.until, std::memory_order_relaxed);
    expected_from_.store(span.from, std::memory_order_relaxed);
  }

  void announce() {
    ++epoch_;
    for (Share& share : shares_) share.epoch.store(epoch_, std::memory_order_release);
    wake_sleepers();
  }

  void run(Index count, const void* closure, Call call) {
    unfinished_.store(count, std::memory_order_relaxed);
    ++epoch_;
    const auto threads = static_cast<Index>(shares_.size());
    for (Index thread = threads - 1; thread >= 0; --thread) {
      const uint64_t first = ceil_div(count * thread, threads), end = ceil_div(count * (thread + 1), threads);
      if (first == end) continue;
      Share& share = shares_[thread];
      share.closure = closure;
      share.call = call;
      share.range.store(first | end << 32, std::memory_order_release);
      share.epoch.store(epoch_, std::memory_order_release);
    }
    wake_sleepers();
    work(0);
    for (int spins = 1; unfinished_.load(std::memory_order_acquire) != 0; ++spins) {
      relax();
      if (spins % kSpinsPerYield == 0) sched_yield();
    }
    if (failed_.load(std::memory_order_relaxed)) {
      failed_.store(false);
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

 private:
  // Adding nothing is a full barrier: either this sees a worker that is going to sleep, or that worker sees its epoch.
  void wake_sleepers() {
    if (sleepers_.fetch_add(0) == 0) return;
    sleepers_.store(0);
    alarm_.fetch_add(1);
    syscall(SYS_futex, &alarm_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
  }

  // A loop cannot end while one of its tasks is held, so a share's job is read only after a claim.
  void work(int thread) {
    for (size_t distance = 0; distance < shares_.size(); ++distance) {
      Share& share = shares_[(thread + distance) % shares_.size()];
      Index finished = 0;
      for (Index task = share.claim(distance == 0); task >= 0; task = share.claim(distance == 0)) {
        try {
          share.call(share.closure, task, thread);
        } catch (...) {
          if (!failed_.exchange(true)) failure_ = std::current_exception();
        }
        ++finished;
      }
      if (finished > 0 && unfinished_.fetch_sub(finished, std::memory_order_acq_rel) == finished) return;
    }
  }

  // Returns whether the epoch changed.
  static bool spin_until(Clock::time_point deadline, const std::atomic<uint32_t>& epoch, uint32_t seen) {
    for (int spins = 1; epoch.load(std::memory_order_acquire) == seen; ++spins) {
      relax();
      if (spins % kSpinsPerYield != 0) continue;
      if (Clock::now() >= deadline) return false;
      sched_yield();
    }
    return true;
  }

  // A worker that wakes by itself still counts as a sleeper, which costs the caller only a needless system call.
  void await_change(const std::atomic<uint32_t>& epoch, uint32_t seen) {
    for (Clock::time_point deadline = Clock::now() + kSpinTime; !spin_until(deadline, epoch, seen);) {
      const Clock::time_point now = Clock::now(), from = expected_from_.load(), until = expected_until_.load();
      if (from <= now && now < until) {
        deadline = until;
        continue;
      }
      const uint32_t alarm = alarm_.load();
      sleepers_.fetch_add(1);
      if (epoch.load() == seen) sleep_while_equal(alarm_, alarm, now < from ? std::optional(from - now) : std::nullopt);
      trail_.fetch();
    }
  }

  void serve(int thread) {
    pthread_setname_np(pthread_self(), "slipstream");
    const KernelFloatMode mode;
    const std::atomic<uint32_t>& epoch = shares_[thread].epoch;
    while (true) {
      const uint32_t seen = epoch.load();
      if (stopping_.load()) return;
      work(thread);
      await_change(epoch, seen);
    }
  }

  alignas(kCacheLine) uint32_t epoch_ = 0;
  std::atomic<int> sleepers_{0};
  std::atomic<uint32_t> alarm_{0};
  alignas(kCacheLine) std::atomic<Index> unfinished_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  alignas(kCacheLine) std::vector<Share> shares_;
  std::atomic<bool> stopping_{false};
  std::atomic<Clock::time_point> expected_from_{}, expected_until_{};
  const CodeTrail& trail_;
  std::vector<std::thread> workers_;
  const int forks_at_start_ = fork_count();
};

ThreadPool::ThreadPool(int threads, int (*count_cores)()) : threads_(std::max(threads, 1)), count_cores_(count_cores) {}

ThreadPool::~ThreadPool() { forget_team_after_fork(); }

// The child of a fork has the team's memory but none of its threads, which can be neither joined nor destroyed.
void ThreadPool::forget_team_after_fork() {
  if (team_ && team_->lost_to_fork()) static_cast<void>(team_.release());
}

ThreadPool::Inference::Inference(ThreadPool& pool, History& history) : pool_(pool) {
  pool.forget_team_after_fork();
  if (!pool.team_ || pool.team_->threads() == 1) return;
  history_ = &history;
  start_ = Clock::now();
  follows_pause_ = pool.team_->has_sleepers() && start_ - pool.last_end_ > kSpinTime;
  if (follows_pause_) {
    pool.next_call_ = pool.cadence_.next_after(start_);
    const bool come_late =
        !std::exchange(pool.workers_expect_call_, false) && history.time_after_pause < kLeastTimeToWake;
    pool.is_alone_ = come_late || history.after_pause.prefers_alone();
  } else {
    pool.is_alone_ = history.in_a_row.prefers_alone();
  }
  if (!pool.is_alone_) pool.team_->announce();
}

ThreadPool::Inference::~Inference() {
  if (history_ == nullptr) return;
  pool_.last_end_ = Clock::now();
  const Clock::duration time = pool_.last_end_ - start_;
  const int threads = std::exchange(pool_.is_alone_, false) ? 1 : pool_.team_->threads();
  (follows_pause_ ? history_->after_pause : history_->in_a_row).note(threads, time);
  if (follows_pause_) {
    history_->time_after_pause = time;
    pool_.team_->expect({});
    if (time >= kMostTimeToExpect) pool_.next_call_.reset();
  }
  // In a model of several partitions, it may be a later one that wants the workers.
  const bool wants_workers = follows_pause_ ? !history_->after_pause.prefers_alone() : threads > 1;
  if (!wants_workers || !pool_.next_call_ || std::exchange(pool_.workers_expect_call_, true)) return;
  pool_.team_->expect(*pool_.next_call_);
  pool_.team_->announce();
}

void ThreadPool::run(Index count, const void* closure, Call call) {
  require(count <= INT32_MAX, "a parallel loop of ", count, " tasks is too long");
  forget_team_after_fork();
  if (!team_) team_ = std::make_unique<Team>(std::min(threads_, count_cores_()), trail_);
  team_->run(count, closure, call);
}

}  // namespace slipstream
