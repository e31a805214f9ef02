#pragma once

#include <vector>

#include "base/log.h"
#include "base/thread_pool.h"
#include "runtime/arena.h"
#include "runtime/backend.h"
#include "runtime/weight_cache.h"

namespace slipstream {

// What the front end chose to run nodes with.
struct Backends {
  std::vector<const Backend*> listed;  // In the user's order.
  const Backend* evaluator = nullptr;  // Folds constants.
};

// What all executables of one interpreter share. They run one at a time.
struct Engine {
  Engine(Backends backends, const Log& log, int threads, Rounding rounding = Rounding::float32)
      : backends(std::move(backends)), log(log), rounding(rounding), pool(threads) {}

  Backends backends;
  const Log& log;
  const Rounding rounding;
  WeightCache weights;
  Arena arena;
  ThreadPool pool;
};

}  // namespace slipstream
