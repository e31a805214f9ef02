// One thread's speed on single layers. Items are multiply-accumulates.
#include <benchmark/benchmark.h>

#include <cstring>

#include "base/float_mode.h"
#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

using enum DType;
using State = benchmark::State;

// Times a graph that compiles to one step.
void time_step(State& state, const TestGraph& test) {
  WeightCache weights;
  ThreadPool pool(1);
  const Program program = make_cpu_backend({})->compile(test.finished(), {weights, 1});
  const Step& step = program.steps.at(0);
  std::vector<Buffer> buffers;
  Index bytes = 0;
  const auto bind = [&](const std::vector<TensorId>& ids) {
    std::vector<void*> addresses(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] == kNoTensor) continue;
      const Index size = program.graph[ids[i]].bytes();
      addresses[i] = buffers.emplace_back(size).data();
      if (test.input_values.contains(ids[i])) std::memcpy(addresses[i], test.input_values.at(ids[i]).data(), size);
      bytes += size;
    }
    return addresses;
  };
  const std::vector<void*> inputs = bind(step.inputs), outputs = bind(step.outputs);
  const Buffer shared(step.shared_scratch_bytes), own(step.thread_scratch_bytes);
  const KernelFloatMode mode;
  while (state.KeepRunning()) step.run({inputs.data(), outputs.data(), shared.data(), own.data(), 0, &pool});
  state.SetBytesProcessed(state.iterations() * bytes);
  if (step.macs > 0) state.SetItemsProcessed(state.iterations() * step.macs);
}

// `operand` is the operator's second input, if it has one.
void single(State& state, const Op& op, DType type, const Dims& shape, const std::vector<int32_t>& operand = {}) {
  TestGraph t(1);
  std::vector<TensorId> inputs = {t.input(type, shape, t.quantization(type, 1))};
  if (std::holds_alternative<ops::Normalize>(op)) inputs.insert(inputs.end(), 2, t.input(f32, {shape.back()}));
  if (std::holds_alternative<ops::Pad>(op)) {
    inputs.insert(inputs.end(), {kNoTensor, t.integers(operand, {shape.size(), 2})});
  } else if (!operand.empty()) {
    inputs.push_back(t.integers(operand));
  }
  std::holds_alternative<ops::ArgReduce>(op) ? t.add(op, inputs, i32) : t.add(op, inputs);
  time_step(state, t);
}

BENCHMARK_CAPTURE(single, transpose_f32, ops::Transpose{}, f32, {80, 3000}, {1, 0});
BENCHMARK_CAPTURE(single, transpose_f32_small, ops::Transpose{}, f32, {97, 64}, {1, 0});
BENCHMARK_CAPTURE(single, transpose_i8, ops::Transpose{}, i8, {3136, 64}, {1, 0});
BENCHMARK_CAPTURE(single, interleave_i8, ops::Transpose{}, i8, {3, 50176}, {1, 0});
BENCHMARK_CAPTURE(single, depth_to_space_i8, ops::DepthToSpace{2}, i8, {1, 270, 480, 12});
BENCHMARK_CAPTURE(single, pad_channels_f32, ops::Pad{}, f32, {4096, 24}, {0, 0, 0, 4});
BENCHMARK_CAPTURE(single, mirror_pad_i8, ops::Pad{ops::Pad::reflect}, i8, {384, 384, 8}, {4, 4, 4, 4, 0, 0});
BENCHMARK_CAPTURE(single, nearest_i8, ops::Resize{ops::Resize::nearest}, i8, {1, 56, 56, 56}, {112, 112});
BENCHMARK_CAPTURE(single, bilinear_f32, ops::Resize{ops::Resize::bilinear}, f32, {1, 64, 64, 16}, {128, 128});
BENCHMARK_CAPTURE(single, bilinear_u8, ops::Resize{ops::Resize::bilinear}, u8, {1, 33, 33, 21}, {513, 513});
BENCHMARK_CAPTURE(single, arg_max_u8, ops::ArgReduce{ops::ArgReduce::max}, u8, {65536, 21}, {1});
BENCHMARK_CAPTURE(single, mean_of_columns_i8, ops::Reduce{ops::Reduce::mean}, i8, {9216, 32}, {0});
BENCHMARK_CAPTURE(single, mean_of_rows_f32, ops::Reduce{ops::Reduce::mean}, f32, {1024, 64}, {1});
BENCHMARK_CAPTURE(single, softmax_f32, ops::Softmax{}, f32, {256, 256});
BENCHMARK_CAPTURE(single, softmax_of_pairs_f32, ops::Softmax{}, f32, {32768, 2});
BENCHMARK_CAPTURE(single, layer_norm_f32, ops::Normalize{ops::Normalize::layer, 1e-5F}, f32, {128, 384});

// Arguments: the image's side, inputs, outputs (0 for depthwise), the window's side and the stride.
void convolution(State& state, DType activations, DType weights) {
  const Index side = state.range(0), inputs = state.range(1), outputs = state.range(2), size = state.range(3);
  const ops::Window window{.stride = {state.range(4), state.range(4), 1}, .padding = ops::Padding::same};
  TestGraph t(1);
  const Quantization scale = weights == f32 ? Quantization{} : Quantization{1e-3F, weights == u8 ? 128 : 0};
  const Spread spread = weights == f32 ? Spread{} : Spread{scale.zero_point - 40.0, scale.zero_point + 40.0};
  const Dims shape = outputs == 0 ? Dims{1, size, size, inputs} : Dims{outputs, size, size, inputs};
  t.add(outputs == 0 ? Op{ops::DepthwiseConv2D{window}} : Op{ops::Conv2D{window}},
        {t.input(activations, {1, side, side, inputs}, t.quantization(activations, 1)),
         t.constant(weights, shape, scale, spread), kNoTensor});
  time_step(state, t);
}

void typical_layers(benchmark::internal::Benchmark* layers) {
  layers->Args({224, 3, 32, 3, 2})->Args({112, 16, 96, 1, 1})->Args({14, 576, 96, 1, 1})->Args({56, 64, 64, 3, 1});
  layers->Args({14, 256, 256, 3, 1})->Args({56, 144, 0, 3, 1})->Args({28, 96, 0, 5, 2})->Args({1, 1280, 1000, 1, 1});
}

BENCHMARK_CAPTURE(convolution, f32, f32, f32)->Apply(typical_layers);
BENCHMARK_CAPTURE(convolution, i8, i8, i8)->Apply(typical_layers);
BENCHMARK_CAPTURE(convolution, u8, u8, u8)->Apply(typical_layers);
BENCHMARK_CAPTURE(convolution, dynamic_range, f32, i8)->Apply(typical_layers);

// Arguments: queries, keys, depth, and whether there is a mask.
void attention(State& state) {
  constexpr Index kHeads = 6;
  const Index queries = state.range(0), keys = state.range(1), depth = state.range(2);
  TestGraph t(1);
  const auto operand = [&](Index length) { return t.input(f32, {1, length, kHeads, depth}); };
  t.add(ops::Attention{}, {operand(queries), operand(keys), operand(keys),
                           state.range(3) != 0 ? t.input(f32, {queries, keys}) : kNoTensor});
  time_step(state, t);
}

BENCHMARK(attention)->Args({1500, 1500, 64, 0})->Args({128, 128, 32, 1})->Args({1, 1024, 64, 1});

}  // namespace
}  // namespace slipstream::testing
