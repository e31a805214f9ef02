// The child of a fork has all of its parent's memory, but only the thread that forked.
#pragma once

#include <atomic>
#include <mutex>

namespace slipstream {

namespace detail {
extern std::atomic<int> forks;
}

// Differs between a process and each of its descendants.
inline int fork_count() { return detail::forks.load(std::memory_order_relaxed); }

// Guards what interpreters share. A fork waits for it, so hold it briefly and call no code of the user's meanwhile.
class ProcessLock {
 public:
  ProcessLock();
  ~ProcessLock();
  ProcessLock(const ProcessLock&) = delete;
  ProcessLock& operator=(const ProcessLock&) = delete;
};

// A recursive mutex that is held for too long to make a fork wait. In the child, it may have lost its holder.
class LongHeldMutex {
 public:
  // If so, what it guards may be half changed, and must be neither used nor destroyed.
  bool is_orphaned() { return checked_at_.load(std::memory_order_acquire) != fork_count() && check_after_fork(); }

  // Throws an Error if it is orphaned.
  void lock() {
    if (is_orphaned()) fail_as_orphan();
    mutex_.lock();
  }
  void unlock() { mutex_.unlock(); }

 private:
  bool check_after_fork();
  [[noreturn]] static void fail_as_orphan();

  std::recursive_mutex mutex_;
  std::atomic<int> checked_at_ = fork_count();
};

}  // namespace slipstream
