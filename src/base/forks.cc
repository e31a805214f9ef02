#include "base/forks.h"

#include <pthread.h>

#include "base/error.h"

namespace slipstream {

std::atomic<int> detail::forks{0};

namespace {

pthread_mutex_t process_mutex = PTHREAD_MUTEX_INITIALIZER;

void take_process_mutex() { pthread_mutex_lock(&process_mutex); }
void release_process_mutex() { pthread_mutex_unlock(&process_mutex); }

[[gnu::constructor]] void watch_for_forks() {
  pthread_atfork(take_process_mutex, release_process_mutex, [] {
    detail::forks.fetch_add(1);
    release_process_mutex();
  });
}

}  // namespace

ProcessLock::ProcessLock() { take_process_mutex(); }
ProcessLock::~ProcessLock() { release_process_mutex(); }

// No thread of this process takes the mutex before this has passed, so a holder can only be an ancestor's.
bool LongHeldMutex::check_after_fork() {
  const ProcessLock lock;
  if (checked_at_ == fork_count()) return false;
  if (!mutex_.try_lock()) return true;
  mutex_.unlock();
  checked_at_ = fork_count();
  return false;
}

void LongHeldMutex::fail_as_orphan() {
  fail("the process forked while this interpreter was in use, so the child must make one of its own");
}

}  // namespace slipstream
