// LiteRT's builtin operators: their numbers, and the parameter structs of the common ones.
#pragma once

#include <cstdint>
#include <iterator>
#include <string_view>

namespace slipstream::abi {

// By operator code.
// clang-format off
inline constexpr std::string_view kBuiltinNames[] = {
    "ADD", "AVERAGE_POOL_2D", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D", "DEPTH_TO_SPACE", "DEQUANTIZE",
    "EMBEDDING_LOOKUP", "FLOOR", "FULLY_CONNECTED", "HASHTABLE_LOOKUP", "L2_NORMALIZATION", "L2_POOL_2D",
    "LOCAL_RESPONSE_NORMALIZATION", "LOGISTIC", "LSH_PROJECTION", "LSTM", "MAX_POOL_2D", "MUL", "RELU", "RELU_N1_TO_1",
    "RELU6", "RESHAPE", "RESIZE_BILINEAR", "RNN", "SOFTMAX", "SPACE_TO_DEPTH", "SVDF", "TANH", "CONCAT_EMBEDDINGS",
    "SKIP_GRAM", "CALL", "CUSTOM", "EMBEDDING_LOOKUP_SPARSE", "PAD", "UNIDIRECTIONAL_SEQUENCE_RNN", "GATHER",
    "BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND", "TRANSPOSE", "MEAN", "SUB", "DIV", "SQUEEZE",
    "UNIDIRECTIONAL_SEQUENCE_LSTM", "STRIDED_SLICE", "BIDIRECTIONAL_SEQUENCE_RNN", "EXP", "TOPK_V2", "SPLIT",
    "LOG_SOFTMAX", "DELEGATE", "BIDIRECTIONAL_SEQUENCE_LSTM", "CAST", "PRELU", "MAXIMUM", "ARG_MAX", "MINIMUM", "LESS",
    "NEG", "PADV2", "GREATER", "GREATER_EQUAL", "LESS_EQUAL", "SELECT", "SLICE", "SIN", "TRANSPOSE_CONV",
    "SPARSE_TO_DENSE", "TILE", "EXPAND_DIMS", "EQUAL", "NOT_EQUAL", "LOG", "SUM", "SQRT", "RSQRT", "SHAPE", "POW",
    "ARG_MIN", "FAKE_QUANT", "REDUCE_PROD", "REDUCE_MAX", "PACK", "LOGICAL_OR", "ONE_HOT", "LOGICAL_AND", "LOGICAL_NOT",
    "UNPACK", "REDUCE_MIN", "FLOOR_DIV", "REDUCE_ANY", "SQUARE", "ZEROS_LIKE", "FILL", "FLOOR_MOD", "RANGE",
    "RESIZE_NEAREST_NEIGHBOR", "LEAKY_RELU", "SQUARED_DIFFERENCE", "MIRROR_PAD", "ABS", "SPLIT_V", "UNIQUE", "CEIL",
    "REVERSE_V2", "ADD_N", "GATHER_ND", "COS", "WHERE", "RANK", "ELU", "REVERSE_SEQUENCE", "MATRIX_DIAG", "QUANTIZE",
    "MATRIX_SET_DIAG", "ROUND", "HARD_SWISH", "IF", "WHILE", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5",
    "SCATTER_ND", "SELECT_V2", "DENSIFY", "SEGMENT_SUM", "BATCH_MATMUL", "PLACEHOLDER_FOR_GREATER_OP_CODES", "CUMSUM",
    "CALL_ONCE", "BROADCAST_TO", "RFFT2D", "CONV_3D", "IMAG", "REAL", "COMPLEX_ABS", "HASHTABLE", "HASHTABLE_FIND",
    "HASHTABLE_IMPORT", "HASHTABLE_SIZE", "REDUCE_ALL", "CONV_3D_TRANSPOSE", "VAR_HANDLE", "READ_VARIABLE",
    "ASSIGN_VARIABLE", "BROADCAST_ARGS", "RANDOM_STANDARD_NORMAL", "BUCKETIZE", "RANDOM_UNIFORM", "MULTINOMIAL", "GELU",
    "DYNAMIC_UPDATE_SLICE", "RELU_0_TO_1", "UNSORTED_SEGMENT_PROD", "UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_SUM",
    "ATAN2", "UNSORTED_SEGMENT_MIN", "SIGN", "BITCAST", "BITWISE_XOR", "RIGHT_SHIFT", "STABLEHLO_LOGISTIC",
    "STABLEHLO_ADD", "STABLEHLO_DIVIDE", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_RESHAPE",
    "STABLEHLO_CLAMP", "STABLEHLO_CONCATENATE", "STABLEHLO_BROADCAST_IN_DIM", "STABLEHLO_CONVOLUTION",
    "STABLEHLO_SLICE", "STABLEHLO_CUSTOM_CALL", "STABLEHLO_REDUCE", "STABLEHLO_ABS", "STABLEHLO_AND",
    "STABLEHLO_COSINE", "STABLEHLO_EXPONENTIAL", "STABLEHLO_FLOOR", "STABLEHLO_LOG", "STABLEHLO_MINIMUM",
    "STABLEHLO_NEGATE", "STABLEHLO_OR", "STABLEHLO_POWER", "STABLEHLO_REMAINDER", "STABLEHLO_RSQRT", "STABLEHLO_SELECT",
    "STABLEHLO_SUBTRACT", "STABLEHLO_TANH", "STABLEHLO_SCATTER", "STABLEHLO_COMPARE", "STABLEHLO_CONVERT",
    "STABLEHLO_DYNAMIC_SLICE", "STABLEHLO_DYNAMIC_UPDATE_SLICE", "STABLEHLO_PAD", "STABLEHLO_IOTA",
    "STABLEHLO_DOT_GENERAL", "STABLEHLO_REDUCE_WINDOW", "STABLEHLO_SORT", "STABLEHLO_WHILE", "STABLEHLO_GATHER",
    "STABLEHLO_TRANSPOSE", "DILATE", "STABLEHLO_RNG_BIT_GENERATOR", "REDUCE_WINDOW", "STABLEHLO_COMPOSITE",
    "STABLEHLO_SHIFT_LEFT", "STABLEHLO_CBRT", "STABLEHLO_CASE"};
// clang-format on

// A misspelt name does not compile.
consteval int builtin_code(std::string_view name) {
  int code = 0;
  while (kBuiltinNames[code] != name) ++code;
  return code;
}
static_assert(builtin_code("CUSTOM") == 32 && builtin_code("DENSIFY") == 124 && builtin_code("DILATE") == 203);

enum class PaddingKind : int32_t { unknown, same, valid };
enum class Activation : int32_t { none, relu, relu_n1_to_1, relu6, tanh, sign_bit, sigmoid };

// Each struct stops at the last field that we read, which every supported host allocates. Flags are bytes.

struct ActivationParams {  // ADD, SUB, MUL, DIV, L2_NORMALIZATION
  Activation activation;
};

struct AxisParams {  // ONE_HOT
  int32_t axis;
};

struct FlagParams {  // GELU: approximate. Reductions: keep the reduced axes.
  uint8_t set;
};

struct FactorParams {  // SOFTMAX: beta. LEAKY_RELU: alpha.
  float factor;
};

struct ConvParams {
  PaddingKind padding;
  int32_t stride_width, stride_height;
  Activation activation;
  int32_t dilation_width, dilation_height;
};

struct DepthwiseConvParams {
  PaddingKind padding;
  int32_t stride_width, stride_height;
  int32_t unreliable_depth_multiplier;
  Activation activation;
  int32_t dilation_width, dilation_height;
};

struct TransposeConvParams {
  PaddingKind padding;
  int32_t stride_width, stride_height;
  Activation activation;
};

struct Conv3DParams {
  PaddingKind padding;
  int32_t stride_width, stride_height, stride_depth;
  int32_t dilation_width, dilation_height, dilation_depth;
  Activation activation;
};

struct PoolParams {
  PaddingKind padding;
  int32_t stride_width, stride_height, filter_width, filter_height;
  Activation activation;
};

struct FullyConnectedParams {
  Activation activation;
  int32_t weights_format;  // 0 is plain.
  uint8_t keep_num_dims, asymmetric_quantize_inputs;
};

struct BatchMatMulParams {
  uint8_t adj_x, adj_y, asymmetric_quantize_inputs;
};

struct ResizeParams {
  uint8_t align_corners, half_pixel_centers;
};

struct ConcatenationParams {
  int32_t axis;
  Activation activation;
};

struct DimsParams {  // RESHAPE: the new shape. SQUEEZE: the axes.
  int32_t values[8];
  int32_t count;
};

struct PackParams {  // Also UNPACK.
  int32_t count, axis;
};

struct BlockParams {  // SPACE_TO_DEPTH, DEPTH_TO_SPACE
  int32_t block_size;
};

struct MirrorPadParams {
  enum Mode : int32_t { unknown, reflect, symmetric };
  Mode mode;
};

struct StridedSliceParams {
  int32_t begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask;
  uint8_t offset;
};

struct GatherParams {
  int32_t axis, batch_dims;
};

struct CumsumParams {
  uint8_t exclusive, reverse;
};

struct LocalResponseNormParams {
  int32_t radius;
  float bias, alpha, beta;
};

struct FakeQuantParams {
  float min, max;
  int32_t num_bits;
  uint8_t narrow_range;
};

struct BucketizeParams {
  int32_t count;
  const float* boundaries;
};

struct CompositeParams {
  const char* name;
  int32_t subgraph_index, version;
  const uint8_t* attributes;  // A FlexBuffers map.
  size_t attributes_size;
};

static_assert(sizeof(ConvParams) == 24 && sizeof(DepthwiseConvParams) == 28 && sizeof(TransposeConvParams) == 16);
static_assert(sizeof(Conv3DParams) == 32 && sizeof(PoolParams) == 24 && sizeof(FullyConnectedParams) == 12);
static_assert(sizeof(DimsParams) == 36 && sizeof(StridedSliceParams) == 24 && sizeof(CompositeParams) == 32);

}  // namespace slipstream::abi
