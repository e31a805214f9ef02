// A group of elementwise nodes as a short program, which runs on blocks of floats that stay in the first-level cache.
// Every quantised or float16 tensor inside the group is still rounded, so fusing changes no result.
#pragma once

#include <string>
#include <vector>

#include "backends/cpu/builder.h"
#include "backends/cpu/format.h"
#include "kernels/byte_arithmetic.h"
#include "kernels/elementwise.h"

namespace slipstream::cpu {

// Where the rows of one input are.
struct Stream {
  const std::byte* data;
  Index step;     // Bytes between rows; 0 if all are the same.
  bool repeated;  // Each row is a single value.
};

struct Expression {
  static constexpr Index kBlock = 512;
  static constexpr Index kSlotFloats = kBlock + 16;  // Spreads slots over the cache's sets, and takes overruns.

  struct Input {
    TensorId id;
    kernels::Encoding encoding;
  };
  // Operands and results are slots. The inputs have the first ones.
  struct Instruction {
    kernels::ElementwiseKernel kernel;
    kernels::FunctionArguments arguments;
    int a, b, c, result;
    kernels::Function function;
  };

  const kernels::ConvertKernels* convert = nullptr;
  const kernels::ByteArithmeticKernels* byte_arithmetic = nullptr;
  std::vector<Input> inputs;
  std::vector<Instruction> instructions;
  kernels::RowValuesKernel with_row_values = nullptr;  // Of the only instruction, if it has such a kernel.
  int slots = 0;
  int result = 0;

  // How the result is stored. A caller may change `format`, and the inputs' encodings, unless there is a table.
  Format format;
  bool rounds = false;
  float multiplier = 1;
  kernels::Bounds bounds = {};

  // From each byte of the one input to a byte of the result. If it exists, it replaces the instructions.
  std::vector<uint8_t> table;
  kernels::LookUp look_up = nullptr;
  bool table_only_adds = false;

  std::string name;
  Index cycles_per_vector = 0;

  Index scratch_bytes() const { return slots * kSlotFloats * 4; }
  // Takes one stream per input.
  void run(const Stream* streams, Index rows, Index columns, std::byte* out, Index out_step, float* scratch) const;
};

// The group's nodes are in order, and the result is the last one's.
Expression compile_expression(const Builder& builder, const std::vector<NodeId>& group);

}  // namespace slipstream::cpu
