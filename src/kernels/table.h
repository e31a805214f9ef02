// The kernels of one instruction set. Each family's header declares its struct of functions, and
// kernels/isa/<family>.cc fills it in. Kernels work on plain pointers, know no threads and touch no byte outside the
// ranges that they are given.
#pragma once

#include <optional>
#include <vector>

#include "base/cpu.h"

namespace slipstream::kernels {

struct Table {
  Isa isa;
  int lanes;  // Floats in a vector.
  const struct GemmKernels* gemm = nullptr;
  const struct TileKernels* tiles = nullptr;  // Most sets have none.
  const struct DepthwiseKernels* depthwise = nullptr;
  // These two only with AVX-512's VNNI.
  const struct ByteDepthwiseKernels* byte_depthwise = nullptr;
  const struct ByteRowKernels* byte_row = nullptr;
  const struct SlabKernels* slabs = nullptr;
  const struct ByteWindowKernels* byte_window = nullptr;
  const struct WinogradKernels* winograd = nullptr;
  const struct LineWinogradKernels* line_winograd = nullptr;
  const struct NarrowKernels* narrow = nullptr;
  const struct SmallProductKernels* small_products = nullptr;
  const struct SparseKernels* sparse = nullptr;
  const struct PoolKernels* pool = nullptr;
  const struct ConvertKernels* convert = nullptr;
  const struct ByteArithmeticKernels* byte_arithmetic = nullptr;
  const struct ElementwiseKernels* elementwise = nullptr;
  const struct MovementKernels* movement = nullptr;
  const struct ResizeKernels* resize = nullptr;
  const struct ReduceKernels* reduce = nullptr;
  const struct NormalizeKernels* normalize = nullptr;
  const struct AttentionKernels* attention = nullptr;
  const struct DecodingKernels* decoding = nullptr;
  const struct RecurrentKernels* recurrent = nullptr;
  const struct SignalKernels* signal = nullptr;
  const struct SelectionKernels* selection = nullptr;
};

// Those that were built and that this processor can run, the least preferred first.
std::vector<const Table*> available_tables();

// The most preferred one that does not exceed the cap. Emulation is used only when it is asked for by name.
const Table& best_table(std::optional<Isa> cap = std::nullopt);

}  // namespace slipstream::kernels
