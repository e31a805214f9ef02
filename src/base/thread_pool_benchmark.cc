#include <benchmark/benchmark.h>

#include "base/thread_pool.h"

namespace slipstream {
namespace {

// The cost of handing out one loop, which bounds how small a step is worth sharing.
void empty_parallel_loop(benchmark::State& state) {
  ThreadPool pool(static_cast<int>(state.range(0)));
  while (state.KeepRunning())
    pool.parallel_for(pool.threads(), [](Index task, int) { benchmark::DoNotOptimize(task); });
}
BENCHMARK(empty_parallel_loop)->Arg(2)->Arg(4)->UseRealTime();

}  // namespace
}  // namespace slipstream
