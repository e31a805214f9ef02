#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/matrix.h"
#include "runtime/step.h"

namespace slipstream::cpu {

// The constant weights of a cell's gates, stacked into one matrix. Rows are first staged in the form that its kernel
// reads, and then multiplied. The sums are floats if the rows are, and else int32.
class GateMatrix {
 public:
  struct Rows {
    DType type;  // f32 or i8
    int32_t zero_point;
    bool asymmetric;  // Of floats that are quantised for integer weights.
  };

  // `biases` has one tensor for each of `parts`, or is empty.
  GateMatrix(const Builder& builder, const std::vector<TensorId>& parts, const std::vector<TensorId>& biases,
             Rows rows);

  Index columns() const { return matrix_->columns; }
  Index macs_per_row() const { return columns() * depth_; }
  const PackedMatrix& packed() const { return *matrix_; }
  Index source_bytes() const { return source_bytes_; }  // Of a row before it is staged.
  Index staged_bytes() const { return staged_bytes_; }  // Of a row, a multiple of the cache line.
  Index sums_bytes() const { return sums_bytes_; }      // Likewise, with room for the kernels' overruns.

  void stage(const std::byte* row, std::byte* staged) const;
  void multiply(const std::byte* staged, Index rows, std::byte* sums, ThreadPool& pool) const;

 private:
  // Per column. The biases are floats or int32, like the sums.
  struct Terms {
    std::vector<int32_t> biases;
    std::vector<float> scales;
  };

  void describe_call();
  void add_terms(const Graph& graph, const std::vector<TensorId>& parts, const std::vector<TensorId>& biases);

  const kernels::Table& kernels_;
  Rows rows_;
  Index depth_;
  bool quantizes_;
  std::shared_ptr<const PackedMatrix> matrix_;
  kernels::Storage storage_;  // Of staged rows.
  Index source_bytes_, scale_offset_, staged_bytes_, sums_bytes_;
  std::shared_ptr<Terms> terms_;  // Shared between copies, since `call_` points into it.
  kernels::GemmCall call_;        // All that is the same for every product.
  Index panels_ = 0, cycles_per_row_ = 0;
};

}  // namespace slipstream::cpu
