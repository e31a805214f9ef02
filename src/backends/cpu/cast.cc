// Casts to integers and float16, and from int64. Those to float32 from narrower types are elementwise expressions.
#include <algorithm>
#include <limits>
#include <type_traits>

#include "backends/cpu/families.h"
#include "backends/cpu/format.h"
#include "backends/cpu/tasks.h"

namespace slipstream::cpu {
namespace {

using CastKernel = void (*)(const std::byte* from, Range part, std::byte* to);

// A float is truncated and saturates, and NaN becomes 0. An integer wraps around.
template <class To, class From>
To cast_one(From value) {
  if constexpr (std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    constexpr auto kLeast = static_cast<From>(Limits::min()),
                   kBeyond = static_cast<From>(uint64_t{1} << Limits::digits);
    if (value >= kLeast && value < kBeyond) [[likely]]
      return static_cast<To>(value);
    return value < 0 ? Limits::min() : (value > 0 ? Limits::max() : To{0});
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
void cast_all(const std::byte* from, Range part, std::byte* to) {
  const auto* values = reinterpret_cast<const From*>(from);
  std::transform(values + part.begin, values + part.end, reinterpret_cast<To*>(to) + part.begin,
                 [](From value) { return cast_one<To>(value); });
}

template <class Body>
CastKernel with_cast_type(DType type, Body body) {
  switch (type) {
    case DType::f32:
      return body(float{});
    case DType::i64:
      return body(int64_t{});
    case DType::i32:
      return body(int32_t{});
    case DType::i16:
      return body(int16_t{});
    case DType::i8:
      return body(int8_t{});
    case DType::u8:
      return body(uint8_t{});
    case DType::boolean:
      return body(bool{});
    default:
      return nullptr;
  }
}

bool narrows_in_vectors(const Graph& graph, const Node& node) {
  const DType type = graph.output(node).type;
  return graph.input(node).type == DType::f32 &&
         (type == DType::f16 || type == DType::i32 || type == DType::i16 || type == DType::i8 || type == DType::u8);
}

// Floats become only int64 here. Their other casts have vector kernels.
CastKernel cast_kernel_for(const Graph& graph, const Node& node) {
  return with_cast_type(graph.input(node).type, [&]<class From>(From) {
    // The host may give any byte, which a C++ bool may not hold.
    using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
    return with_cast_type(graph.output(node).type, []<class To>(To) -> CastKernel {
      if constexpr (std::is_floating_point_v<From> && !std::is_same_v<To, int64_t>) {
        return nullptr;
      } else {
        return cast_all<To, Stored>;
      }
    });
  });
}

bool accepts_cast(const Graph& graph, const Node& node) {
  return node.is<ops::Cast>() && (narrows_in_vectors(graph, node) || cast_kernel_for(graph, node) != nullptr);
}

void build_cast(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_cast(builder.graph, node)) return;
  const CastKernel kernel = cast_kernel_for(builder.graph, node);
  const Index count = builder.graph.output(node).count(), tasks = task_count(builder.threads, count, count);
  Step step{.kernel = "cast", .inputs = node.inputs, .outputs = node.outputs};
  const Storage storage = kernel == nullptr ? storage_of(builder.graph.output(node).type) : Storage::f32;
  step.run = [=, narrow = builder.kernels.convert->narrow](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int /*thread*/) {
      const Range part = part_of(count, task, tasks, kCacheLine);
      if (kernel != nullptr) return kernel(frame.in(), part, frame.out());
      narrow(frame.in<float>() + part.begin, part.size(), storage, frame.out() + part.begin * size_of(storage));
    });
  };
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kCastFamily = {accepts_cast, build_cast};

}  // namespace slipstream::cpu
