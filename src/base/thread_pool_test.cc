#include "base/thread_pool.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>
#include <thread>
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

// So that every thread starts, on any machine.
int many_cores() { return 64; }

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads, many_cores);
    for (Index round = 0; round < 500; ++round) ASSERT_TRUE(runs_each_task_once(pool, round % 23));
  }
}

TEST(ThreadPool, StartsNoMoreThreadsThanCores) {
  ThreadPool pool(16, [] { return 2; });
  std::vector<int> threads(200, -1);
  pool.parallel_for(200, [&](Index task, int thread) {
    threads[task] = thread;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  });
  EXPECT_EQ(pool.threads(), 16);
  EXPECT_EQ(std::count(threads.begin(), threads.end(), 0) + std::count(threads.begin(), threads.end(), 1), 200);
}

TEST(ThreadPool, WorkersKeepToTheCallersCores) {
  std::thread([] {
    cpu_set_t one_core = {};
    CPU_SET(sched_getcpu(), &one_core);
    ASSERT_EQ(sched_setaffinity(0, sizeof one_core, &one_core), 0);
    ThreadPool pool(3, many_cores);
    std::atomic<int> arrived = 0;
    pool.parallel_for(3, [&](Index, int) {
      // Each task waits for the others, so each has a thread of its own.
      for (++arrived; arrived < 3;) std::this_thread::yield();
      cpu_set_t mask = {};
      sched_getaffinity(0, sizeof mask, &mask);
      EXPECT_TRUE(CPU_EQUAL(&mask, &one_core));
    });
  }).join();
}

TEST(ThreadPool, PassesOnAnExceptionAndGoesOn) {
  ThreadPool pool(3, many_cores);
  EXPECT_THROW(pool.parallel_for(50, [](Index task, int) { require(task != 49, "bad task"); }), Error);
  EXPECT_TRUE(runs_each_task_once(pool, 50));
}

TEST(ThreadPool, ALoopSeesAllThatTheLastOneWrote) {
  ThreadPool pool(4, many_cores);
  std::vector<Index> before(64), after(64);
  for (int round = 1; round <= 300; ++round) {
    // Now and then the workers fall asleep.
    if (round % 50 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    ThreadPool::History history;
    std::optional<ThreadPool::Inference> inference;
    if (round % 100 == 0) inference.emplace(pool, history);
    pool.parallel_for(64, [&](Index task, int) {
      after[task] = before[63 - task] + 1;
      if (task % 16 == 0) std::this_thread::yield();
    });
    before.swap(after);
    ASSERT_EQ(before, std::vector<Index>(64, round));
  }
}

// Its tasks wait for each other, up to a limit, so a worker that is awake gets one.
bool shares_an_inference(ThreadPool& pool, ThreadPool::History& history, std::chrono::milliseconds patience) {
  const ThreadPool::Inference inference(pool, history);
  const auto limit = ThreadPool::Clock::now() + patience;
  std::atomic<bool> is_shared = false;
  pool.parallel_for(2, [&](Index, int thread) {
    if (thread > 0) is_shared = true;
    while (!is_shared && ThreadPool::Clock::now() < limit) std::this_thread::yield();
  });
  return is_shared;
}

TEST(ThreadPool, AShortInferenceAfterAPauseWakesNoWorker) {
  using namespace std::chrono_literals;
  ThreadPool pool(2, many_cores);
  ThreadPool::History history;
  EXPECT_TRUE(shares_an_inference(pool, history, 60s));
  // Until the worker has gone to sleep, it still helps.
  int attempts = 0;
  do {
    ASSERT_LT(++attempts, 1000);
    std::this_thread::sleep_for(10ms);
    history = {.time_after_pause = 1us};  // Without trials, which could also leave it alone.
  } while (shares_an_inference(pool, history, 20ms));
  // That one turned out long, so the next is shared again.
  EXPECT_GE(history.time_after_pause, 20ms);
  std::this_thread::sleep_for(10ms);
  EXPECT_TRUE(shares_an_inference(pool, history, 60s));
}

TEST(ThreadPool, LeavesAnInferenceToItsCallerWhileTrialsPreferThat) {
  using namespace std::chrono_literals;
  ThreadPool pool(2, many_cores);
  ThreadPool::History history;
  ASSERT_TRUE(shares_an_inference(pool, history, 60s));
  for (SharingTrials* trials : {&history.after_pause, &history.in_a_row}) {
    while (!trials->prefers_alone()) trials->note(2, 100us);
  }
  EXPECT_FALSE(shares_an_inference(pool, history, 20ms));
  // Those are long, so the workers are soon wanted again.
  int attempts = 0;
  while (!shares_an_inference(pool, history, 20ms)) ASSERT_LT(++attempts, 1000);
  EXPECT_TRUE(runs_each_task_once(pool, 50));
}

TEST(ThreadPool, EndsWhileItsWorkersWaitForTheNextInference) {
  using namespace std::chrono_literals;
  ThreadPool pool(4, many_cores);
  ThreadPool::History history;
  const auto start = ThreadPool::Clock::now();
  for (int frame = 0; frame < 12; ++frame) {
    std::this_thread::sleep_until(start + frame * 20ms);
    const ThreadPool::Inference inference(pool, history);
    EXPECT_TRUE(runs_each_task_once(pool, 2 + frame));
  }
  std::this_thread::sleep_for(5ms);
}

TEST(ThreadPool, SeveralTasksMayThrowAtOnce) {
  ThreadPool pool(4, many_cores);
  const auto failing = [](Index task, int) {
    std::this_thread::yield();
    fail("task ", task);
  };
  for (int round = 0; round < 100; ++round) EXPECT_THROW(pool.parallel_for(8, failing), Error);
  EXPECT_TRUE(runs_each_task_once(pool, 50));
}

TEST(ThreadPool, PoolsStartAndEndSideBySide) {
  std::vector<std::jthread> owners(4);
  for (std::jthread& owner : owners) {
    owner = std::jthread([] {
      for (int life = 0; life < 20; ++life) {
        ThreadPool pool(3, many_cores);
        EXPECT_TRUE(runs_each_task_once(pool, 10));
      }
    });
  }
}

TEST(ThreadPool, WorksInTheChildOfAFork) {
  ThreadPool pool(2, many_cores);
  ASSERT_TRUE(runs_each_task_once(pool, 50));
  const pid_t child = fork();
  if (child == 0) _exit(runs_each_task_once(pool, 50) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace slipstream
