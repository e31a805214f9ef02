// Builds small specialised graphs on seeded random data, and holds CpuAcc against CpuRef on them.
#pragma once

#include <cstring>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "graph/graph.h"
#include "kernels/table.h"
#include "runtime/backend.h"

namespace slipstream::testing {

using Bytes = std::vector<std::byte>;

// Which stored values to draw, uniformly. The default is [-1, 1] for floats and up to 16 bits' worth of integers.
struct Spread {
  double min = 0, max = 0;
};

class TestGraph {
 public:
  explicit TestGraph(unsigned seed) : random_(seed) {}

  Index pick(Index min, Index max) { return std::uniform_int_distribution<Index>(min, max)(random_); }
  double real(double min, double max) { return std::uniform_real_distribution<double>(min, max)(random_); }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[pick(0, static_cast<Index>(choices.size()) - 1)];
  }
  // Covers about [-range, range], with a random zero point where the type has one. None for other than 8 or 16 bits.
  Quantization quantization(DType type, double range);

  TensorId input(DType type, const Dims& shape, const Quantization& quantization = {}, Spread spread = {});
  TensorId constant(DType type, const Dims& shape, const Quantization& quantization = {}, Spread spread = {});
  TensorId integers(const std::vector<int32_t>& values, const Dims& shape);
  TensorId integers(const std::vector<int32_t>& values) { return integers(values, {std::ssize(values)}); }
  // Overwrites one element of a float input.
  void set(TensorId input, Index position, float value) {
    std::memcpy(&input_values[input][position * sizeof value], &value, sizeof value);
  }

  // Adds and specialises a node. Without a type, the result is like the first input.
  TensorId add(const Op& op, const std::vector<TensorId>& inputs);
  TensorId add(const Op& op, const std::vector<TensorId>& inputs, DType type, const Quantization& quantization = {});
  std::vector<TensorId> add_many(const Op& op, const std::vector<TensorId>& inputs, const std::vector<Tensor>& outputs);

  // The graph, in which every result that no node reads has become an output.
  Graph finished() const;

  Graph graph;
  std::map<TensorId, Bytes> input_values;

 private:
  Bytes draw(DType type, Index count, Spread spread);

  std::mt19937 random_;
};

struct Outcome {
  std::vector<Bytes> outputs;  // The graph's outputs, then its state inputs.
  std::vector<std::string> kernels;
};

// Compiles and runs the graph, with each tensor and scratch area ending at an unmapped page.
Outcome run_guarded(const Backend& backend, const Graph& graph, const std::map<TensorId, Bytes>& inputs, int threads,
                    Rounding rounding = Rounding::float32);

// Floats may differ by absolute + relative x |expected|, and quantised values by `steps`. Other integers must be equal.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
  Index steps = 0;
};

void expect_close(const Graph& graph, const Outcome& actual, const Outcome& expected, Tolerance tolerance);

// All that the processor has, or the one that SLIPSTREAM_TEST_ISA names, which saves time under emulation.
std::vector<const kernels::Table*> tested_tables();

// For every instruction set: CpuAcc is close to CpuRef, and gives the same bytes on one thread and on three.
// The last set also runs on sixteen. Returns the names of its steps, each followed by a newline.
std::string expect_matches_reference(const TestGraph& test, Tolerance tolerance, CpuOptions options = {},
                                     Rounding rounding = Rounding::float32);

}  // namespace slipstream::testing
