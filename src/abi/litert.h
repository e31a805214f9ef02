// LiteRT's C interface to delegates, as laid out on 64-bit Linux from TensorFlow Lite 2.14 on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace slipstream::abi {

enum class Status : int { ok = 0, error = 1 };

enum class TensorType : int {
  f32 = 1,
  i32 = 2,
  u8 = 3,
  i64 = 4,
  string = 5,
  boolean = 6,
  i16 = 7,
  complex64 = 8,
  i8 = 9,
  f16 = 10,
  f64 = 11,
  u64 = 13,
  resource = 14,
  variant = 15,
  u32 = 16,
  u16 = 17,
  i4 = 18,
  i2 = 20,
};

enum class Allocation : int { none, read_only, arena, persistent_arena, dynamic, persistent_read_only, custom };

constexpr int64_t kAllowDynamicTensors = 1;  // A delegate's flag.
constexpr int kDelegateOperatorEvent = 4;    // A profiler's kind of event.

// A count, directly followed by that many values.
template <class T>
struct Array {
  int size;
};
using IntArray = Array<int>;

template <class T>
std::span<const T> items(const Array<T>* array) {
  static_assert(alignof(T) == alignof(int));
  if (array == nullptr || array->size <= 0) return {};
  return {reinterpret_cast<const T*>(array + 1), static_cast<size_t>(array->size)};
}

struct PerTensorQuantization {
  float scale;
  int32_t zero_point;
};

struct AffineQuantization {
  Array<float>* scales;
  IntArray* zero_points;  // May hold one entry for many scales.
  int32_t axis;
};

struct BlockwiseQuantization {
  int32_t scales;  // Tensor numbers.
  int32_t zero_points;
  int32_t block_size;
};

struct Quantization {
  enum Kind : int { none, affine, blockwise };
  Kind kind;
  const void* params;
};

struct SparseLevel {
  enum Format : int { dense, compressed };
  Format format;
  int dense_size;
  IntArray* segments;
  IntArray* indices;
};

struct Sparsity {
  IntArray* traversal_order;
  IntArray* block_map;
  SparseLevel* levels;
  int level_count;
};

struct Context;
struct Delegate;

struct Tensor {
  TensorType type;
  void* data;
  IntArray* dims;
  PerTensorQuantization params;
  Allocation allocation_type;
  size_t bytes;
  const void* allocation;
  const char* name;
  Delegate* delegate;
  int buffer_handle;
  bool data_is_stale;
  bool is_variable;
  Quantization quantization;
  Sparsity* sparsity;
  IntArray* dims_signature;
};

struct Node {
  IntArray* inputs;
  IntArray* outputs;
  IntArray* intermediates;
  IntArray* temporaries;
  void* user_data;
  void* builtin_data;
  const void* custom_initial_data;
  int custom_initial_data_size;
  Delegate* delegate;
  bool might_have_side_effect;
};

struct Registration {
  void* (*init)(Context*, const char* buffer, size_t length);
  void (*free)(Context*, void* user_data);
  Status (*prepare)(Context*, Node*);
  Status (*invoke)(Context*, Node*);
  const char* (*profiling_string)(const Context*, const Node*);
  int32_t builtin_code;
  const char* custom_name;
  int version;
  void* registration_external;
  void* async_kernel;
  uint64_t inplace_operator;
};

// The host takes a registration by value. Should a later one be longer, it finds zeros.
struct PaddedRegistration {
  Registration registration;
  uint64_t zeros[8];
};

struct DelegateParams {
  Delegate* delegate;
  IntArray* nodes;
  IntArray* inputs;
  IntArray* outputs;
};

// A C++ object, of which only the virtual functions are known.
struct Profiler {
  struct Functions {
    void* others[5];
    void (*add_event)(Profiler*, const char* tag, int kind, uint64_t microseconds, int64_t node, int64_t subgraph);
  };
  const Functions* functions;
};

struct Context {
  size_t tensors_size;
  Status (*get_execution_plan)(Context*, IntArray** plan);
  Tensor* tensors;
  void* impl;
  Status (*resize_tensor)(Context*, Tensor*, IntArray* dims);  // Takes `dims`, which come from malloc.
  void (*report_error)(Context*, const char* format, ...);
  void* add_tensors;
  Status (*get_node_and_registration)(Context*, int index, Node**, Registration**);
  Status (*replace_node_subsets)(Context*, PaddedRegistration, const IntArray* nodes, Delegate*);
  int recommended_num_threads;
  void* external_context_functions[2];
  bool allow_fp32_relax_to_fp16;
  Profiler* profiler;
  void* microcontroller_functions[5];
  Status (*preview_partitioning)(Context*, const IntArray* nodes, DelegateParams** partitions, int* count);
  void* tensor_functions[2];
  void* get_model_metadata;
  Status (*acquire_subgraph_context)(Context*, int index, Context** acquired);
  Status (*release_subgraph_context)(Context*, int index);
};

struct Delegate {
  void* data;
  Status (*prepare)(Context*, Delegate*);
  void* buffer_handle_functions[3];
  int64_t flags;
  void* opaque_builder;
};

#define SLIPSTREAM_AT(type, field, offset) static_assert(offsetof(type, field) == (offset))
static_assert(sizeof(AffineQuantization) == 24 && sizeof(Quantization) == 16);
SLIPSTREAM_AT(AffineQuantization, zero_points, 8);
SLIPSTREAM_AT(AffineQuantization, axis, 16);
SLIPSTREAM_AT(BlockwiseQuantization, block_size, 8);
SLIPSTREAM_AT(Quantization, params, 8);
static_assert(sizeof(SparseLevel) == 24 && sizeof(Sparsity) == 32);
SLIPSTREAM_AT(SparseLevel, dense_size, 4);
SLIPSTREAM_AT(SparseLevel, segments, 8);
SLIPSTREAM_AT(SparseLevel, indices, 16);
SLIPSTREAM_AT(Sparsity, block_map, 8);
SLIPSTREAM_AT(Sparsity, levels, 16);
SLIPSTREAM_AT(Sparsity, level_count, 24);
static_assert(sizeof(Tensor) == 112);
SLIPSTREAM_AT(Tensor, data, 8);
SLIPSTREAM_AT(Tensor, dims, 16);
SLIPSTREAM_AT(Tensor, params, 24);
SLIPSTREAM_AT(Tensor, allocation_type, 32);
SLIPSTREAM_AT(Tensor, bytes, 40);
SLIPSTREAM_AT(Tensor, name, 56);
SLIPSTREAM_AT(Tensor, delegate, 64);
SLIPSTREAM_AT(Tensor, is_variable, 77);
SLIPSTREAM_AT(Tensor, quantization, 80);
SLIPSTREAM_AT(Tensor, sparsity, 96);
SLIPSTREAM_AT(Tensor, dims_signature, 104);
static_assert(sizeof(Node) == 80);
SLIPSTREAM_AT(Node, outputs, 8);
SLIPSTREAM_AT(Node, intermediates, 16);
SLIPSTREAM_AT(Node, user_data, 32);
SLIPSTREAM_AT(Node, builtin_data, 40);
SLIPSTREAM_AT(Node, custom_initial_data, 48);
SLIPSTREAM_AT(Node, custom_initial_data_size, 56);
static_assert(sizeof(Registration) == 88);
SLIPSTREAM_AT(Registration, free, 8);
SLIPSTREAM_AT(Registration, prepare, 16);
SLIPSTREAM_AT(Registration, invoke, 24);
SLIPSTREAM_AT(Registration, builtin_code, 40);
SLIPSTREAM_AT(Registration, custom_name, 48);
SLIPSTREAM_AT(Registration, version, 56);
static_assert(sizeof(DelegateParams) == 32);
SLIPSTREAM_AT(DelegateParams, nodes, 8);
SLIPSTREAM_AT(DelegateParams, outputs, 24);
SLIPSTREAM_AT(Profiler::Functions, add_event, 40);
static_assert(sizeof(Context) == 200);
SLIPSTREAM_AT(Context, get_execution_plan, 8);
SLIPSTREAM_AT(Context, tensors, 16);
SLIPSTREAM_AT(Context, resize_tensor, 32);
SLIPSTREAM_AT(Context, report_error, 40);
SLIPSTREAM_AT(Context, get_node_and_registration, 56);
SLIPSTREAM_AT(Context, replace_node_subsets, 64);
SLIPSTREAM_AT(Context, recommended_num_threads, 72);
SLIPSTREAM_AT(Context, profiler, 104);
SLIPSTREAM_AT(Context, preview_partitioning, 152);
SLIPSTREAM_AT(Context, acquire_subgraph_context, 184);
SLIPSTREAM_AT(Context, release_subgraph_context, 192);
static_assert(sizeof(Delegate) == 56);
SLIPSTREAM_AT(Delegate, prepare, 8);
SLIPSTREAM_AT(Delegate, flags, 40);
SLIPSTREAM_AT(Delegate, opaque_builder, 48);
#undef SLIPSTREAM_AT

}  // namespace slipstream::abi
