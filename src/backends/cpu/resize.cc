// Nearest-neighbour and bilinear resizing.
#include "kernels/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/families.h"
#include "backends/cpu/format.h"
#include "backends/cpu/tasks.h"
#include "kernels/movement.h"

namespace slipstream::cpu {
namespace {

using kernels::Blend;

// Where each of `to` output pixels lies among `from` input pixels that are `stride` apart. The arithmetic is in float,
// as in LiteRT, because its rounding decides which pixel is nearest.
std::vector<Blend> blends_along(const ops::Resize& op, Index from, Index to, Index stride) {
  const Index fixed_end = op.align_corners && to > 1 ? 1 : 0;
  const float ratio = static_cast<float>(from - fixed_end) / static_cast<float>(to - fixed_end);
  const float centre = op.half_pixel_centers ? 0.5F : 0;
  const auto offset = [&](float pixel) { return std::clamp<Index>(static_cast<Index>(pixel), 0, from - 1) * stride; };
  std::vector<Blend> blends(to);
  for (Index pixel = 0; pixel < to; ++pixel) {
    const float place = (static_cast<float>(pixel) + centre) * ratio;
    if (op.kind == ops::Resize::nearest) {
      blends[pixel].low = offset(op.align_corners ? std::round(place) : place);
      continue;
    }
    const float below = std::floor(place - centre);
    const Index low = offset(below), high = offset(std::ceil(place - centre));
    const float weight = low == high ? 0.5F : place - centre - below;  // Halves give even an infinity back.
    blends[pixel] = {low, high, 1 - weight, weight};
  }
  return blends;
}

// The byte offsets of the nearest pixels, with the mirrored margins of a Pad around them.
std::vector<Index> nearest_offsets(const std::vector<Blend>& blends, const ops::Pad* pad, int axis) {
  const Index count = std::ssize(blends), skipped = pad != nullptr && pad->mode == ops::Pad::reflect ? 1 : 0;
  std::vector<Index> offsets;
  for (Index i = pad != nullptr ? pad->before[axis] : 0; i > 0; --i) offsets.push_back(blends[i - 1 + skipped].low);
  for (const Blend& blend : blends) offsets.push_back(blend.low);
  for (Index i = 0; pad != nullptr && i < pad->after[axis]; ++i) offsets.push_back(blends[count - 1 - skipped - i].low);
  return offsets;
}

const ops::Pad* spatial_mirror(const Node& node) {
  const auto* pad = node.as<ops::Pad>();
  if (pad == nullptr || pad->mode == ops::Pad::constant) return nullptr;
  return pad->before[0] + pad->after[0] + pad->before[3] + pad->after[3] == 0 ? pad : nullptr;
}

void build_nearest(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const ops::Resize& op = *node.as<ops::Resize>();
  const Tensor& input = builder.graph.input(node);
  const Dims &x = input.shape, &y = builder.graph.output(node).shape;
  const NodeId reader = builder.free_reader(node.outputs[0]);
  const ops::Pad* pad = reader != kNoNode ? spatial_mirror(builder.node(reader)) : nullptr;
  const std::vector<NodeId> nodes = pad != nullptr ? std::vector{id, reader} : std::vector{id};

  const Index pixel = byte_size(input.type, x[3]), image = pixel * x[2] * x[1];
  const std::vector<Index> rows = nearest_offsets(blends_along(op, x[1], y[1], pixel * x[2]), pad, 1);
  const std::vector<Index> columns = nearest_offsets(blends_along(op, x[2], y[2], pixel), pad, 2);
  const Index height = std::ssize(rows), width = std::ssize(columns), lines = x[0] * height;
  const Index tasks = task_count(builder.threads, lines, lines * width * (1 + pixel / 24), lines * width * pixel);

  Step step{.kernel = pad != nullptr ? "resize_nearest + mirror_pad" : "resize_nearest",
            .inputs = node.inputs,
            .outputs = builder.node(nodes.back()).outputs};
  step.run = [=, gather = builder.kernels.movement->gather](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int /*thread*/) {
      const Range range = part_of(lines, task, tasks);
      const std::byte* previous = nullptr;
      for (Index line = range.begin; line < range.end; ++line) {
        const std::byte* from = frame.in() + line / height * image + rows[line % height];
        std::byte* to = frame.out() + line * width * pixel;
        if (from == previous) {
          std::memcpy(to, to - width * pixel, width * pixel);
        } else {
          gather(from, columns.data(), width, pixel, to);
        }
        previous = from;
      }
    });
  };
  builder.emit(nodes, std::move(step));
}

constexpr Index kMostLinesInRun = 16;

// Input rows are stretched to the output's width once, and each output row mixes two of these.
struct Bilinear {
  const kernels::Table* kernels;
  Storage storage;
  Index channels, input_row, image;  // In elements.
  std::vector<Blend> rows, columns;
  bool is_planar;  // Whether stretched rows are [channel][pixel].

  Index width() const { return std::ssize(columns); }
  Index output_row() const { return width() * channels; }
  static Index padded(Index floats) { return round_up(floats, kernels::kStretchSlack) + kernels::kStretchSlack; }
  // An odd number of cache lines, or the channels would compete for a few sets of the cache.
  Index plane() const { return (ceil_div(width(), 16) | 1) * 16; }
  Index stretched_row() const { return padded(is_planar ? plane() * channels : output_row()); }
  Index scratch_floats() const { return 2 * stretched_row() + padded(output_row()) + padded(input_row); }

  void stretch(const std::byte* x, float* spare, float* y) const {
    const auto* floats = reinterpret_cast<const float*>(x);
    if (storage != Storage::f32 || channels % kernels->lanes != 0) {  // The kernel reads whole vectors.
      float* const widened = spare + padded(output_row());
      kernels->convert->decode(x, 0, {storage}, 1, input_row, widened);
      std::fill_n(widened + input_row, kernels::kStretchSlack, 0.0F);
      floats = widened;
    }
    kernels->resize->stretch(floats, columns.data(), width(), channels, is_planar ? spare : y);
    if (!is_planar) return;
    kernels->movement->transpose({channels, width(), 4, 4, 4 * channels, 4 * plane(), 4},
                                 reinterpret_cast<const std::byte*>(spare), reinterpret_cast<std::byte*>(y));
  }

  // Calls `mix(lines, low, high, blends)` for each run of output rows that lie between the same two input rows.
  template <class Mix>
  void run(const std::byte* x, Range lines, float* scratch, const Mix& mix) const {
    Index held[2] = {-1, -1};
    // The stretched row at `offset`. The one at `keep` is not evicted.
    const auto stretched = [&](Index offset, Index keep) {
      const bool found = held[0] == offset || held[1] == offset;
      const int slot = (found ? held[0] != offset : held[0] == keep) ? 1 : 0;
      float* const row = scratch + slot * stretched_row();
      if (!found) stretch(x + offset * size_of(storage), scratch + 2 * stretched_row(), row);
      held[slot] = offset;
      return row;
    };
    for (Index line = lines.begin, count = 0; line < lines.end; line += count) {
      const Index row = line % std::ssize(rows), base = line / std::ssize(rows) * image;
      const Index most = std::min({lines.end - line, std::ssize(rows) - row, kMostLinesInRun});
      const Blend* const run = &rows[row];
      for (count = 1; count < most && run[count].low == run->low && run[count].high == run->high;) ++count;
      const float* low = stretched(base + run->low, base + run->high);
      mix(Range{line, line + count}, low, stretched(base + run->high, base + run->low), run);
    }
  }
};

void build_bilinear(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const ops::Resize& op = *node.as<ops::Resize>();
  const Dims &x = builder.graph.input(node).shape, &y = builder.graph.output(node).shape;
  // A segmentation head enlarges its scores only to pick the best class, for which they need not be stored.
  const NodeId reader = builder.free_reader(node.outputs[0]);
  const auto* picker = reader != kNoNode ? builder.node(reader).as<ops::ArgReduce>() : nullptr;
  const bool picks = picker != nullptr && picker->axis == 3 && x[3] <= INT32_MAX;
  const Bilinear bilinear{&builder.kernels,
                          storage_of(builder.graph.input(node).type),
                          x[3],
                          x[2] * x[3],
                          x[1] * x[2] * x[3],
                          blends_along(op, x[1], y[1], x[2] * x[3]),
                          blends_along(op, x[2], y[2], x[3]),
                          picks};
  const Index lines = y[0] * y[1], width = y[2],
              tasks = task_count(builder.threads, lines, elements(y) / 3, builder.graph.output(node).bytes());
  const kernels::ResizeKernels* kernels = builder.kernels.resize;
  const auto emit = [&](const char* name, const std::vector<NodeId>& nodes, Index spare_ints, auto mix) {
    Step step{.kernel = name,
              .inputs = node.inputs,
              .outputs = builder.node(nodes.back()).outputs,
              .thread_scratch_bytes = byte_size(DType::f32, bilinear.scratch_floats() + spare_ints)};
    step.run = [=](const Frame& frame) {
      frame.pool->parallel_for(tasks, [&](Index task, int thread) {
        float* const scratch = frame.scratch<float>(thread);
        auto* const spare = reinterpret_cast<int32_t*>(scratch + bilinear.scratch_floats());
        bilinear.run(frame.in(), part_of(lines, task, tasks), scratch,
                     [&](Range run, const float* low, const float* high, const Blend* blends) {
                       mix(frame, run, low, high, blends, spare);
                     });
      });
    };
    builder.emit(nodes, std::move(step));
  };

  const Storage storage = bilinear.storage;
  const Index channels = x[3];
  if (!picks) {
    const Index row = width * channels;
    return emit("resize_bilinear", {id}, 0,
                [=](const Frame& frame, Range run, auto low, auto high, const Blend* blends, int32_t* /*spare*/) {
                  for (Index line = run.begin; line < run.end; ++line)
                    kernels->mix(storage, low, high, *blends++, row, frame.out() + line * row * size_of(storage));
                });
  }
  const Index plane = bilinear.plane();
  const float sign = picker->kind == ops::ArgReduce::min ? -1 : 1;
  const bool is_wide = builder.graph.output(builder.node(reader)).type == DType::i64;
  emit("resize_bilinear + arg_reduce", {id, reader}, is_wide ? kMostLinesInRun * width : 0,
       [=](const Frame& frame, Range run, auto low, auto high, const Blend* blends, int32_t* spare) {
         int32_t* const places = is_wide ? spare : frame.out<int32_t>() + run.begin * width;
         kernels->best_of_mix(
             {low, high, channels, plane, width, blends, run.size(), sign, storage != Storage::f32, places});
         if (is_wide) std::copy_n(places, run.size() * width, frame.out<int64_t>() + run.begin * width);
       });
}

bool accepts_resize(const Graph& graph, const Node& node) {
  const auto* op = node.as<ops::Resize>();
  if (op == nullptr) return false;
  const DType type = graph.input(node).type;
  return op->kind == ops::Resize::nearest ? !is_packed(type) : fits_float(type);
}

void build_resize(Builder& builder, NodeId id) {
  const auto* op = builder.node(id).as<ops::Resize>();
  if (op != nullptr) op->kind == ops::Resize::nearest ? build_nearest(builder, id) : build_bilinear(builder, id);
}

}  // namespace

const Family kResizeFamily = {accepts_resize, build_resize};

}  // namespace slipstream::cpu
