#pragma once

#include <atomic>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/forks.h"
#include "litert/tensors.h"
#include "litert/variables.h"
#include "runtime/diagnostics.h"
#include "runtime/engine.h"
#include "runtime/options.h"
#include "runtime/report.h"

namespace slipstream::litert {

class Partition;

// What became of one subgraph.
struct SubgraphRecord {
  // For messages: "node 3 (CONV_2D 'features')".
  std::string name_of(int node) const;

  int index;
  const void* address;  // See Host::address.
  std::map<int, NodeReport> nodes = {};
  std::vector<const Partition*> partitions = {};
};

// Everything that belongs to one interpreter. It dies with the last partition.
struct Session {
  Session(const void* interpreter, const Options& options, const Backends& backends, const Log& log, int threads,
          Rounding rounding)
      : interpreter(interpreter), options(options), engine(backends, log, threads, rounding) {}

  const void* const interpreter;
  const Options& options;
  std::atomic<int> live_partitions = 0;

  // Guards the rest, since a report may be asked for during a run, even from a log callback.
  LongHeldMutex mutex;
  Engine engine;
  ConstantPool constants;
  Variables variables;
  Trace trace;
  std::map<int, SubgraphRecord> subgraphs;
  std::set<int> bodies_of_host_nodes;  // The host must find their operators still there (bodies.h).
};

}  // namespace slipstream::litert
