// Launches of cl/gemm.cl, which every convolution but the depthwise one, and every matrix product, comes down to.
#pragma once

#include <optional>
#include <vector>

#include "backends/opencl/epilogue.h"
#include "backends/opencl/weights.h"

namespace slipstream::opencl {

// A window along one axis. A result's place `i` reads the input at i x stride + tap x dilation - before.
struct Slide {
  Index in = 1, out = 1;
  Index taps = 1, stride = 1, dilation = 1, before = 0;
};

Slide slide_of(const ops::Window& window, int axis, const Dims& x, const Dims& y);

// The parameters that all kernels with windows share.
void describe_window(Parameters& p, const Slide& down, const Slide& across);

struct GemmMatrix {
  int32_t first_quad;                // Of x.
  int32_t weights;                   // Which of the view's matrices.
  int32_t first_row, first_channel;  // Of y.
};

// Each matrix has a row for each place of the window on each image. A plain product is one line of `across.out` rows.
struct Gemm {
  Operand x;  // Rows start on a quad, and are padded to whole quads with the zero point.
  Index pixel_quads;
  Index images = 1;
  Slide down = {}, across = {};
  std::vector<GemmMatrix> matrices = {{}};
  // How many rows of y lie between the results of neighbouring columns, lines and images. 0 if they are dense.
  Index out_step = 1, out_line_step = 0, out_image_step = 0;
};

// Pads each of `count` rows of `depth` to whole quads.
Operand whole_quads(Builder& builder, Operand x, Index count, Index depth, int32_t zero = 0);

// `quantized` is the node if it multiplies integers. Its channels are numbered through the matrices if `are_groups`.
void add_gemm(Builder& builder, const Gemm& gemm, const WeightView& weights, const Epilogue& epilogue,
              const Node* quantized = nullptr, bool are_groups = false);

// The ways to tile `matrices` products of rows by quads of columns, the likely best first.
struct GemmSize {
  Index matrices, rows, column_quads, taps, depth_quads;
  bool is_integer;
};
std::vector<Variant> gemm_variants(const Target& target, const GemmSize& size);

}  // namespace slipstream::opencl
