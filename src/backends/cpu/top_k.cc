#include <algorithm>
#include <cstring>
#include <numeric>

#include "backends/cpu/families.h"
#include "backends/cpu/format.h"
#include "backends/cpu/tasks.h"
#include "kernels/selection.h"

namespace slipstream::cpu {
namespace {

// Up to here, comparing all pairs in vectors beats a sort's mispredicted branches.
constexpr Index kMostToRankInPairs = 600;

bool has_keys(DType type) {
  return type == DType::f32 || type == DType::i32 || type == DType::i16 || type == DType::i8 || type == DType::u8;
}

struct TopK {
  const kernels::SelectionKernels* kernels;
  Storage storage;
  Index count, k;

  Index array_size() const { return count + kernels::kKeySlack; }

  // The places of the largest `k`, in order, somewhere in the three arrays of scratch.
  const int32_t* find(const std::byte* x, int32_t* scratch) const {
    int32_t *keys = scratch, *places = keys + array_size(), *order = places + array_size();
    const Index kept = kernels->shortlist(x, storage, count, k, keys, places, order);
    if (kept <= kMostToRankInPairs) {
      kernels->rank(keys, kept, order);
      for (Index i = 0; i < kept; ++i) keys[order[i]] = places[i];
      return keys;
    }
    const auto ahead = [&](int32_t a, int32_t b) { return keys[a] > keys[b] || (keys[a] == keys[b] && a < b); };
    std::iota(order, order + kept, 0);
    std::nth_element(order, order + k - 1, order + kept, ahead);
    std::sort(order, order + k, ahead);
    for (Index i = 0; i < k; ++i) order[i] = places[order[i]];
    return order;
  }
};

template <class T>
void pick(const std::byte* x, const int32_t* places, Index count, std::byte* y) {
  for (Index i = 0; i < count; ++i) std::memcpy(y + i * sizeof(T), x + places[i] * sizeof(T), sizeof(T));
}

bool accepts_top_k(const Graph& graph, const Node& node) {
  return node.is<ops::TopK>() && has_keys(graph.input(node).type) && graph.output(node, 1).type == DType::i32;
}

void build_top_k(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_top_k(builder.graph, node)) return;
  const Tensor& x = builder.graph.input(node);
  const TopK top{builder.kernels.selection, storage_of(x.type), x.shape.back(),
                 builder.graph.output(node).shape.back()};
  const Index rows = x.count() / top.count, width = byte_size(x.type);
  const Index tasks = task_count(builder.threads, rows, rows * (top.count + 100 * top.k + 500));
  const auto pick_values = width == 4 ? pick<int32_t> : (width == 2 ? pick<int16_t> : pick<int8_t>);

  Step step{"top_k", {}, node.inputs, node.outputs};
  step.thread_scratch_bytes = 3 * top.array_size() * Index{sizeof(int32_t)};
  step.run = [=](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int thread) {
      const Range range = part_of(rows, task, tasks);
      for (Index row = range.begin; row < range.end; ++row) {
        const std::byte* values = frame.in() + row * top.count * width;
        const int32_t* places = top.find(values, frame.scratch<int32_t>(thread));
        pick_values(values, places, top.k, frame.out() + row * top.k * width);
        std::copy_n(places, top.k, frame.out<int32_t>(1) + row * top.k);
      }
    });
  };
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kTopKFamily = {accepts_top_k, build_top_k};

}  // namespace slipstream::cpu
