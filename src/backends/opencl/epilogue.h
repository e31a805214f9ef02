// The end of nearly every kernel: elementwise stages on a result that is still in registers, and then its store.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "backends/opencl/builder.h"
#include "backends/opencl/stage.h"

namespace slipstream::opencl {

// First say what the node itself still needs, then where the result goes, and then attach it to launches.
class Epilogue {
 public:
  // The kernel sees its result as rows of this many channels, in `groups` equal parts that each start a quad.
  Epilogue(Builder& builder, Index channels, Index groups = 1)
      : builder_(builder), channels_(channels), is_aligned_(channels / groups % 4 == 0), y_step_(channels) {}

  // These act on the value so far.
  void apply(Function function, float alpha = 0);
  void combine(Function function, Operand per_channel);
  void combine(Function function, TensorId operand, const Dims& result_shape);  // The operand broadcasts.
  void clamp(const ops::Clamp& bounds);
  // The value times `factor` is the real number that `y` should hold.
  void convert_to(const Tensor& y, double factor = 1, const ops::Clamp& activation = {});

  // Makes the value the result of an elementwise node whose inputs are ready.
  void start_with(const Node& node);

  // The value is this tensor. Takes on as many of the elementwise nodes after it as fit, and stores the last one's.
  // If only a Concat reads that, it may go straight into the Concat's result, and then never becomes ready.
  void produce(TensorId id);
  void store_in(Operand y) { y_ = y; }

  // Puts the result's buffer first and the operands' last.
  void attach(Launch& launch) const;

  // The longest rows that all of an elementwise node's inputs allow.
  static Index channels_for(const Graph& graph, const Node& node);

 private:
  struct Reading {
    Operand operand = {};
    int32_t zero = 0;
    bool has_channels = true;
    RowRule rows = SAME_ROW;
    Index repeats = 1, extent = 1;
  };
  struct State {
    std::vector<Reading> readings;
    std::vector<Stage> stages;
    std::map<TensorId, int> registers;  // Of the tensors that are computed here.
  };

  int current() const;
  int add_reading(const Reading& reading);
  std::optional<Reading> reading_of(const Dims& shape, const Dims& result_shape) const;
  int read_anyhow(TensorId id, const Dims& result_shape);
  bool absorb(const Node& node, Index count);
  bool store_in_concat(TensorId id);

  Builder& builder_;
  Index channels_;
  bool is_aligned_;
  State state_;
  Operand y_;
  Index y_first_ = 0, y_step_;  // Where the first row starts, and how far rows are apart.
  int32_t y_zero_ = 0;
};

}  // namespace slipstream::opencl
