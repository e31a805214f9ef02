#include "base/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <vector>

#include "base/error.h"

namespace slipstream {
namespace {

bool runs_each_task_once(ThreadPool& pool, Index count) {
  std::vector<int> runs(count);
  std::atomic<bool> threads_in_range = true;
  pool.parallel_for(count, [&](Index task, int thread) {
    ++runs[task];
    if (thread < 0 || thread >= pool.threads()) threads_in_range = false;
  });
  return threads_in_range && runs == std::vector<int>(count, 1);
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (Index round = 0; round < 500; ++round) ASSERT_TRUE(runs_each_task_once(pool, round % 23));
  }
}

TEST(ThreadPool, PassesOnAnExceptionAndGoesOn) {
  ThreadPool pool(3);
  EXPECT_THROW(pool.parallel_for(50, [](Index task, int) { require(task != 49, "bad task"); }), Error);
  EXPECT_TRUE(runs_each_task_once(pool, 50));
}

TEST(ThreadPool, WorksInTheChildOfAFork) {
  ThreadPool pool(2);
  ASSERT_TRUE(runs_each_task_once(pool, 50));
  const pid_t child = fork();
  if (child == 0) _exit(runs_each_task_once(pool, 50) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace slipstream
