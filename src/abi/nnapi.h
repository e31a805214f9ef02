// The part of Android's Neural Networks API, and of Samsung ONE's extension to it, that we call or implement.
#pragma once

#include <cstddef>
#include <cstdint>

namespace slipstream::nn {

// Feature levels 1 to 4 (NNAPI 1.0 to 1.3) are reported as 27 to 30.
constexpr int kLevelOffset = 26;
constexpr int kHighestLevel = 4;

// A longer constant is not copied, and must outlive every execution.
constexpr size_t kMostCopiedBytes = 128;

enum Result : int {
  no_error = 0,
  out_of_memory = 1,
  unexpected_null = 3,
  bad_data = 4,
  op_failed = 5,
  bad_state = 6,
  unmappable = 7,
  output_insufficient_size = 8,
};

enum class Type : int32_t {
  float32,
  int32,
  uint32,
  tensor_float32,
  tensor_int32,
  tensor_quant8_asymm,
  boolean,
  tensor_quant16_symm,
  tensor_float16,
  tensor_bool8,
  float16,
  tensor_quant8_symm_per_channel,
  tensor_quant16_asymm,
  tensor_quant8_symm,
  tensor_quant8_asymm_signed,
};

enum class Code : int32_t {
  add = 0,
  average_pool_2d,
  concatenation,
  conv_2d,
  depthwise_conv_2d,
  depth_to_space,
  dequantize,
  embedding_lookup,
  floor,
  fully_connected,
  hashtable_lookup = 10,
  l2_normalization,
  l2_pool_2d,
  local_response_normalization,
  logistic,
  lsh_projection,
  lstm,
  max_pool_2d,
  mul,
  relu,
  relu1 = 20,
  relu6,
  reshape,
  resize_bilinear,
  rnn,
  softmax,
  space_to_depth,
  svdf,
  tanh,
  batch_to_space_nd,
  div = 30,
  mean,
  pad,
  space_to_batch_nd,
  squeeze,
  strided_slice,
  sub,
  transpose,
  abs,
  argmax,
  argmin = 40,
  bidirectional_sequence_lstm = 42,
  cast = 45,
  equal = 48,
  exp,
  expand_dims,
  gather,
  greater = 53,
  greater_equal,
  grouped_conv_2d,
  less = 58,
  less_equal,
  log = 60,
  logical_and,
  logical_not,
  logical_or,
  log_softmax,
  maximum,
  minimum,
  neg,
  not_equal,
  pad_v2,
  pow = 70,
  prelu,
  quantize,
  reduce_any = 76,
  reduce_max,
  reduce_min,
  reduce_prod,
  reduce_sum = 80,
  rsqrt = 83,
  select,
  sin,
  slice,
  split,
  sqrt,
  tile,
  topk_v2 = 90,
  transpose_conv_2d,
  unidirectional_sequence_lstm,
  unidirectional_sequence_rnn,
  resize_nearest_neighbor,
  elu = 98,
  hard_swish,
  fill,
  last_of_level_4 = 101,

  first_extension = 50000,
  squared_difference_ex = 50006,
  transpose_conv_ex = 50010,
  pack_ex = 50013,
  unpack_ex = 50014,
  one_hot_ex = 50023,
  shape_ex = 50026,
  zeros_like_ex = 50031,
  matrix_band_part_ex = 50036,
};

// Values of scalar operands. Only recurrent cells take the last two activations.
enum Activation : int32_t { fused_none, fused_relu, fused_relu1, fused_relu6, fused_tanh, fused_sigmoid = 6 };
enum PaddingCode : int32_t { padding_same = 1, padding_valid = 2 };
enum ProjectionCode : int32_t { projection_dense = 2, projection_sparse = 3 };

}  // namespace slipstream::nn

// NOLINTBEGIN(readability-identifier-naming)
struct ANeuralNetworksBurst;
struct ANeuralNetworksCompilation;
struct ANeuralNetworksDevice;
struct ANeuralNetworksEvent;
struct ANeuralNetworksExecution;
struct ANeuralNetworksMemory;
struct ANeuralNetworksMemoryDesc;
struct ANeuralNetworksModel;

struct ANeuralNetworksOperandType {
  slipstream::nn::Type type;
  uint32_t rank;
  const uint32_t* dims;
  float scale;
  int32_t zero_point;
};

struct ANeuralNetworksSymmPerChannelQuantParams {
  uint32_t axis;
  uint32_t count;
  const float* scales;
};

// The functions that the back end looks up. Our library defines these and the rest.
#pragma GCC visibility push(default)
extern "C" {
int ANeuralNetworks_getDeviceCount(uint32_t* count);
int ANeuralNetworks_getDevice(uint32_t index, ANeuralNetworksDevice** device);
int ANeuralNetworksDevice_getName(const ANeuralNetworksDevice* device, const char** name);
int ANeuralNetworksDevice_getFeatureLevel(const ANeuralNetworksDevice* device, int64_t* level);

int ANeuralNetworksModel_create(ANeuralNetworksModel** model);
void ANeuralNetworksModel_free(ANeuralNetworksModel* model);
int ANeuralNetworksModel_addOperand(ANeuralNetworksModel* model, const ANeuralNetworksOperandType* type);
int ANeuralNetworksModel_setOperandValue(ANeuralNetworksModel* model, int32_t index, const void* value, size_t length);
int ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(ANeuralNetworksModel* model, int32_t index,
                                                             const ANeuralNetworksSymmPerChannelQuantParams* channels);
int ANeuralNetworksModel_addOperation(ANeuralNetworksModel* model, slipstream::nn::Code code, uint32_t input_count,
                                      const uint32_t* inputs, uint32_t output_count, const uint32_t* outputs);
int ANeuralNetworksModel_addOperationEx(ANeuralNetworksModel* model, slipstream::nn::Code code, uint32_t input_count,
                                        const uint32_t* inputs, uint32_t output_count, const uint32_t* outputs);
int ANeuralNetworksModel_identifyInputsAndOutputs(ANeuralNetworksModel* model, uint32_t input_count,
                                                  const uint32_t* inputs, uint32_t output_count,
                                                  const uint32_t* outputs);
int ANeuralNetworksModel_relaxComputationFloat32toFloat16(ANeuralNetworksModel* model, bool allow);
int ANeuralNetworksModel_finish(ANeuralNetworksModel* model);
int ANeuralNetworksModel_getSupportedOperationsForDevices(const ANeuralNetworksModel* model,
                                                          const ANeuralNetworksDevice* const* devices, uint32_t count,
                                                          bool* supported);

int ANeuralNetworksCompilation_create(ANeuralNetworksModel* model, ANeuralNetworksCompilation** compilation);
int ANeuralNetworksCompilation_createForDevices(ANeuralNetworksModel* model,
                                                const ANeuralNetworksDevice* const* devices, uint32_t count,
                                                ANeuralNetworksCompilation** compilation);
void ANeuralNetworksCompilation_free(ANeuralNetworksCompilation* compilation);
int ANeuralNetworksCompilation_finish(ANeuralNetworksCompilation* compilation);

int ANeuralNetworksExecution_create(ANeuralNetworksCompilation* compilation, ANeuralNetworksExecution** execution);
void ANeuralNetworksExecution_free(ANeuralNetworksExecution* execution);
int ANeuralNetworksExecution_setInput(ANeuralNetworksExecution* execution, int32_t index,
                                      const ANeuralNetworksOperandType* type, const void* buffer, size_t length);
int ANeuralNetworksExecution_setOutput(ANeuralNetworksExecution* execution, int32_t index,
                                       const ANeuralNetworksOperandType* type, void* buffer, size_t length);
int ANeuralNetworksExecution_compute(ANeuralNetworksExecution* execution);
int ANeuralNetworksExecution_startCompute(ANeuralNetworksExecution* execution, ANeuralNetworksEvent** event);
int ANeuralNetworksEvent_wait(ANeuralNetworksEvent* event);
void ANeuralNetworksEvent_free(ANeuralNetworksEvent* event);
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
