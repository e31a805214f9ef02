// Fourier and Hadamard transforms, and the parts of complex numbers.
#include "kernels/signal.h"

#include <cmath>
#include <memory>
#include <numbers>
#include <optional>

#include "backends/cpu/families.h"
#include "backends/cpu/tasks.h"

namespace slipstream::cpu {
namespace {

using kernels::ComplexPart;

class Fft {
 public:
  explicit Fft(Index points) : points_(points), reversed_(points) {
    for (Index k = 0; k <= points; ++k) {
      const double angle = -std::numbers::pi * static_cast<double>(k) / static_cast<double>(points);
      turns_.insert(turns_.end(), {static_cast<float>(std::cos(angle)), static_cast<float>(std::sin(angle))});
    }
    for (Index k = 1; k < points; ++k) reversed_[k] = static_cast<int32_t>((reversed_[k / 2] + k % 2 * points) / 2);
  }

  kernels::FftTables tables() const { return {points_, turns_.data(), reversed_.data()}; }
  // Of one vector of signals, with their loading and storing.
  Index cycles() const { return points_ * (20 + 2 * std::ilogb(static_cast<double>(points_))); }

 private:
  Index points_;
  std::vector<float> turns_;
  std::vector<int32_t> reversed_;
};

// A step's view of its input as planes of rows. With a height of 1, the first rows of all planes make one plane.
struct Planes {
  Index count, height;
  Index rows, length;  // Those that are read; the others are zero.
  Index plane_step, row_step;
};

Planes planes_of(const ops::RealFft& op, const Dims& shape) {
  const Index count = elements(shape, 0, shape.size() - 2), rows = shape[shape.size() - 2], columns = shape.back();
  const Index length = std::min(columns, op.width);
  if (op.height == 1) return {1, count, rows == 0 ? 0 : count, length, 0, rows * columns};
  return {count, op.height, std::min(rows, op.height), length, rows * columns, columns};
}

// Calls `work(plane, first, count, scratch)` for each run of up to `lanes` of the `signals` of every plane.
template <class Work>
void for_each_group(const Frame& frame, Index planes, Index signals, Index lanes, const Fft& fft, const Work& work) {
  const Index per_plane = ceil_div(signals, lanes), groups = planes * per_plane;
  const Index tasks = task_count(frame.pool->threads(), groups, groups * fft.cycles());
  frame.pool->parallel_for(tasks, [&](Index task, int thread) {
    const Range range = part_of(groups, task, tasks);
    for (Index group = range.begin; group < range.end; ++group) {
      const Index first = group % per_plane * lanes;
      work(group / per_plane, first, std::min(lanes, signals - first), frame.scratch<float>(thread));
    }
  });
}

void build_fft(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const ops::RealFft op = *node.as<ops::RealFft>();
  const Planes planes = planes_of(op, builder.graph.input(node).shape);
  const Index lanes = builder.kernels.lanes, bins = op.width / 2 + 1;
  const kernels::SignalKernels* kernels = builder.kernels.signal;

  Step step{"real_fft", {}, node.inputs, node.outputs};
  step.thread_scratch_bytes = kernels::fft_scratch_vectors(std::max(op.width / 2, op.height)) * lanes * 4;
  step.run = [=, across = Fft(std::max<Index>(op.width / 2, 1)), down = Fft(op.height)](const Frame& frame) {
    const auto row_of_x = [&](Index plane, Index row) {
      return frame.in<float>() + plane * planes.plane_step + row * planes.row_step;
    };
    const auto row_of_y = [&](Index plane, Index row) {
      return frame.out<float>() + 2 * bins * (plane * planes.height + row);
    };
    for (Index plane = 0; plane < planes.count; ++plane) {
      std::fill(row_of_y(plane, op.width == 1 ? 0 : planes.rows), row_of_y(plane + 1, 0), 0.0F);
    }
    for_each_group(frame, planes.count, planes.rows, lanes, across,
                   [&](Index plane, Index row, Index rows, float* scratch) {
                     if (op.width > 1) {
                       return kernels->transform_rows(across.tables(), row_of_x(plane, row), planes.row_step, rows,
                                                      planes.length, row_of_y(plane, row), scratch);
                     }
                     for (Index r = row; r < row + rows; ++r)
                       std::copy_n(row_of_x(plane, r), planes.length, row_of_y(plane, r));
                   });
    if (op.height == 1) return;
    for_each_group(frame, planes.count, bins, lanes, down, [&](Index plane, Index bin, Index count, float* scratch) {
      kernels->transform_columns(down.tables(), row_of_y(plane, 0) + 2 * bin, 2 * bins, count, scratch);
    });
  };
  builder.emit({id}, std::move(step));
}

std::optional<ComplexPart> part_taken_by(const Node& node) {
  const auto* unary = node.as<ops::Unary>();
  if (unary == nullptr) return std::nullopt;
  if (unary->kind == ops::Unary::real) return ComplexPart::real;
  if (unary->kind == ops::Unary::imag) return ComplexPart::imaginary;
  if (unary->kind == ops::Unary::complex_abs) return ComplexPart::magnitude;
  return std::nullopt;
}

void build_part(Builder& builder, NodeId id, ComplexPart part) {
  const Node& node = builder.node(id);
  const Index count = builder.graph.output(node).count(), tasks = task_count(builder.threads, count, count);
  Step step{"complex_part", {}, node.inputs, node.outputs};
  step.run = [=, kernel = builder.kernels.signal->complex_part](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int /*thread*/) {
      const Range range = part_of(count, task, tasks, kCacheLine);
      kernel(part, frame.in<float>() + 2 * range.begin, range.size(), frame.out<float>() + range.begin);
    });
  };
  builder.emit({id}, std::move(step));
}

void build_hadamard(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const ops::Hadamard op = *node.as<ops::Hadamard>();
  const Index count = builder.graph.output(node).count(), runs = count / op.size;
  const Index tasks = task_count(builder.threads, runs, 8 * count / builder.kernels.lanes);
  Step step{"hadamard", {}, node.inputs, node.outputs};
  step.run = [=, kernel = builder.kernels.signal->hadamard](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int /*thread*/) {
      const Range range = part_of(runs, task, tasks);
      const Index first = range.begin * op.size;
      kernel(frame.in<float>() + first, range.size(), op.size, op.scale, frame.out<float>() + first);
    });
  };
  builder.emit({id}, std::move(step));
}

bool accepts_signal(const Graph& /*graph*/, const Node& node) {
  if (const auto* op = node.as<ops::Hadamard>()) return op->size >= kernels::kLeastHadamardSize;
  return node.is<ops::RealFft>() || part_taken_by(node);
}

void build_signal(Builder& builder, NodeId id) {
  if (builder.node(id).is<ops::RealFft>()) return build_fft(builder, id);
  if (builder.node(id).is<ops::Hadamard>()) return build_hadamard(builder, id);
  if (const auto part = part_taken_by(builder.node(id))) build_part(builder, id, *part);
}

}  // namespace

const Family kSignalFamily = {accepts_signal, build_signal};

}  // namespace slipstream::cpu
