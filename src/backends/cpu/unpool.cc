// Max pooling that records where each maximum was, and its reverse.
#include <algorithm>

#include "backends/cpu/families.h"
#include "backends/cpu/tasks.h"
#include "base/error.h"
#include "kernels/resize.h"

namespace slipstream::cpu {
namespace {

using kernels::WindowTap;

// The taps of the window at (row, column) that fall inside an image of this shape. Returns how many they are.
Index list_taps(const ops::Window& window, const Dims& image, Index row, Index column, WindowTap* taps) {
  const Index top = row * window.stride[0] - window.before[0], left = column * window.stride[1] - window.before[1];
  Index count = 0;
  for (Index y = std::max<Index>(top, 0); y < std::min(top + window.size[0], image[1]); ++y) {
    for (Index x = std::max<Index>(left, 0); x < std::min(left + window.size[1], image[2]); ++x) {
      taps[count++] = {(y * image[2] + x) * image[3], static_cast<float>((y - top) * window.size[1] + x - left)};
    }
  }
  return count;
}

// Calls `body(frame, image offset, taps, tap count, pooled offset, pixels)` for runs of windows that share their taps.
template <class Body>
void emit_windows(Builder& builder, NodeId id, const char* name, const ops::Window& window, const Dims& image,
                  const Dims& pooled, Body body) {
  const Index lines = pooled[0] * pooled[1], image_size = elements(image, 1, 4);
  const Index tasks = task_count(builder.threads, lines, elements(image) / 2);
  const Index most_taps = std::min(window.size[0], image[1]) * std::min(window.size[1], image[2]);
  Step step{.kernel = name,
            .inputs = builder.node(id).inputs,
            .outputs = builder.node(id).outputs,
            .thread_scratch_bytes = most_taps * Index{sizeof(WindowTap)}};
  step.run = [=](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int thread) {
      auto* const taps = frame.scratch<WindowTap>(thread);
      const Range range = part_of(lines, task, tasks);
      for (Index line = range.begin; line < range.end; ++line) {
        for (Index column = 0, pixels = 0; column < pooled[2]; column += pixels) {
          const Index left = column * window.stride[1] - window.before[1], room = image[2] - left - window.size[1];
          pixels = left < 0 || room < 0 ? 1 : std::min(room / window.stride[1] + 1, pooled[2] - column);
          body(frame, line / pooled[1] * image_size, taps, list_taps(window, image, line % pooled[1], column, taps),
               (line * pooled[2] + column) * pooled[3], pixels);
        }
      }
    });
  };
  builder.emit({id}, std::move(step));
}

bool accepts_unpool(const Graph& graph, const Node& node) {
  const auto* unpool = node.as<ops::MaxUnpool>();
  if (!node.is<ops::MaxPoolWithArgmax>() && (unpool == nullptr || unpool->window.size != unpool->window.stride)) {
    return false;
  }
  const auto is_float = [&](TensorId id) { return graph[id].type == DType::f32; };
  return std::all_of(node.inputs.begin(), node.inputs.end(), is_float) &&
         std::all_of(node.outputs.begin(), node.outputs.end(), is_float);
}

void build_unpool(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_unpool(builder.graph, node)) return;
  const Dims &x = builder.graph.input(node).shape, &y = builder.graph.output(node).shape;
  const kernels::ResizeKernels* kernels = builder.kernels.resize;
  const Index channels = x[3];
  if (const auto* pool = node.as<ops::MaxPoolWithArgmax>()) {
    emit_windows(
        builder, id, "max_pool_with_argmax", pool->window, x, y,
        [=, op = *pool](const Frame& frame, Index from, const WindowTap* taps, Index count, Index to, Index pixels) {
          kernels->max_with_position(frame.in<float>() + from, taps, count, pixels, op.window.stride[1] * channels,
                                     channels, op.activation.min, op.activation.max, frame.out<float>(0) + to,
                                     frame.out<float>(1) + to);
        });
    return;
  }
  const ops::Window window = node.as<ops::MaxUnpool>()->window;
  emit_windows(builder, id, "max_unpool", window, y, x,
               [=](const Frame& frame, Index to, const WindowTap* taps, Index count, Index from, Index pixels) {
                 const bool valid =
                     kernels->unpool(frame.in<float>(0) + from, frame.in<float>(1) + from, taps, count, pixels,
                                     window.stride[1] * channels, channels, frame.out<float>() + to);
                 require(valid, "a position is outside the window");
               });
}

}  // namespace

const Family kUnpoolFamily = {accepts_unpool, build_unpool};

}  // namespace slipstream::cpu
