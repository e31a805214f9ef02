// LiteRT's opaque and stable interfaces to delegates.
#pragma once

#include "abi/litert.h"

namespace slipstream::abi {

struct OpaqueContext;
struct OpaqueNode;
struct OpaqueTensor;
struct Operator;

// What the host's functions make from a builder is only ever passed back to them, as a `Delegate*`.
struct OpaqueDelegateBuilder {
  void* data;
  Status (*prepare)(OpaqueContext*, Delegate*, void* data);
  void* buffer_handle_functions[3];
  int64_t flags;
};

struct OpaqueDelegateParams {
  Delegate* delegate;
  void* delegate_data;
  IntArray* nodes;
  IntArray* inputs;
  IntArray* outputs;
};

struct DelegatePlugin {
  Delegate* (*create)(const void* settings);
  void (*destroy)(Delegate*);
  int (*get_errno)(Delegate*);
};

struct StableDelegate {
  const char* abi_version;
  const char* name;
  const char* version;
  const DelegatePlugin* plugin;
};

static_assert(sizeof(OpaqueDelegateBuilder) == 48 && offsetof(OpaqueDelegateBuilder, prepare) == 8 &&
              offsetof(OpaqueDelegateBuilder, flags) == 40);
static_assert(offsetof(OpaqueDelegateParams, nodes) == 16 && offsetof(OpaqueDelegateParams, outputs) == 32);
static_assert(sizeof(DelegatePlugin) == 24 && sizeof(StableDelegate) == 32);

// The functions that a host exports, as TfLiteOpaque* and TfLiteOperator*.
struct OpaqueApi {
  Delegate* (*delegate_create)(const OpaqueDelegateBuilder*);
  void (*delegate_delete)(Delegate*);

  Status (*execution_plan)(OpaqueContext*, IntArray** plan);
  Status (*node_and_operator)(OpaqueContext*, int index, OpaqueNode**, Operator**);
  Status (*replace_node_subsets)(OpaqueContext*, Operator*, const IntArray* nodes, Delegate*);  // Takes the operator.
  Status (*graph_outputs)(const OpaqueContext*, const int** outputs, int* count);
  Status (*acquire_subgraph)(OpaqueContext*, int index, OpaqueContext** acquired);
  Status (*release_subgraph)(OpaqueContext*, int index);
  size_t (*tensor_count)(const OpaqueContext*);
  OpaqueTensor* (*tensor)(const OpaqueContext*, int index);
  Status (*resize_tensor)(OpaqueContext*, OpaqueTensor*, IntArray* dims);
  void (*report_error)(OpaqueContext*, const char* format, ...);

  Status (*node_inputs)(const OpaqueNode*, const int** inputs, int* count);
  Status (*node_outputs)(const OpaqueNode*, const int** outputs, int* count);
  void* (*node_params)(const OpaqueNode*);
  Status (*node_custom_options)(const OpaqueNode*, const void** data, int* size);
  void* (*node_user_data)(const OpaqueNode*);

  TensorType (*tensor_type)(const OpaqueTensor*);
  int32_t (*tensor_rank)(const OpaqueTensor*);
  int32_t (*tensor_extent)(const OpaqueTensor*, int32_t axis);
  Status (*tensor_signature_rank)(const OpaqueTensor*, int32_t* rank);
  Status (*tensor_signature_extent)(const OpaqueTensor*, int32_t axis, int32_t* extent);
  int (*tensor_is_variable)(const OpaqueTensor*);
  size_t (*tensor_bytes)(const OpaqueTensor*);
  void* (*tensor_data)(const OpaqueTensor*);
  Allocation (*tensor_allocation)(const OpaqueTensor*);
  const char* (*tensor_name)(const OpaqueTensor*);
  Quantization (*tensor_quantization)(const OpaqueTensor*);
  PerTensorQuantization (*tensor_scale)(const OpaqueTensor*);
  void (*tensor_make_dynamic)(OpaqueTensor*);

  Operator* (*operator_create)(int code, const char* name, int version, void* user_data);  // Old hosts take three.
  int (*operator_code)(const Operator*);
  const char* (*operator_name)(const Operator*);
  int (*operator_version)(const Operator*);
  void (*operator_set_init)(Operator*, void* (*)(OpaqueContext*, const char* buffer, size_t length));
  void (*operator_set_free)(Operator*, void (*)(OpaqueContext*, void* user_data));
  void (*operator_set_prepare)(Operator*, Status (*)(OpaqueContext*, OpaqueNode*));
  void (*operator_set_invoke)(Operator*, Status (*)(OpaqueContext*, OpaqueNode*));
};

}  // namespace slipstream::abi
