// What a back end makes of its share of a graph.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/prefetch.h"
#include "base/thread_pool.h"
#include "graph/graph.h"

namespace slipstream {

// The memory and threads of one step during one call. Addresses may differ from call to call.
struct Frame {
  void* const* inputs;  // Null for an absent operand.
  void* const* outputs;
  std::byte* shared_scratch;
  std::byte* thread_scratch;
  Index thread_scratch_stride;
  ThreadPool* pool;

  template <class T = std::byte>
  const T* in(size_t position = 0) const {
    return static_cast<const T*>(inputs[position]);
  }
  template <class T>
  T* state(size_t position) const {
    return static_cast<T*>(inputs[position]);
  }
  template <class T = std::byte>
  T* out(size_t position = 0) const {
    return static_cast<T*>(outputs[position]);
  }
  template <class T = std::byte>
  T* scratch(int thread) const {
    return reinterpret_cast<T*>(thread_scratch + thread * thread_scratch_stride);
  }
};

// The peak that a step's multiply-accumulates are held against in a profile.
enum class Arithmetic { f32, int8, int16 };

struct Step {
  std::string kernel;             // For reports: what runs, with what was fused into it.
  std::vector<int> origins = {};  // See Node::origins.
  // Tensors may end at an unmapped page and have only their type's alignment. A constant is bound only if it is listed,
  // so leave out weights that were packed. Several steps may each write a part of one output.
  std::vector<TensorId> inputs = {};
  std::vector<TensorId> outputs = {};
  // Scratch starts on a cache line and holds leftovers.
  Index shared_scratch_bytes = 0;
  Index thread_scratch_bytes = 0;
  Index macs = 0;
  Arithmetic arithmetic = Arithmetic::f32;
  Index weight_bytes = 0;  // Read by each call, beside the operands.
  // Small pieces of its own memory that each call reads. After a pause they are fetched together, which is sooner done.
  std::vector<ByteSpan> tables = {};
  // Allocates nothing. Throws an Error for bad data, such as an index out of range.
  std::function<void(const Frame&)> run = {};
};

// `view` has no memory of its own: it lies `offset` bytes into `base`, which may be a view in turn. A view is never an
// input or output of the graph, nor a constant; a base may be any of these.
struct Alias {
  TensorId view;
  TensorId base;
  Index offset = 0;
};

struct Program {
  Graph graph;  // The share as the back end rewrote it. Only its tensors, inputs and outputs still matter.
  std::vector<Step> steps = {};
  std::vector<Alias> aliases = {};
};

}  // namespace slipstream
