#include "litert/opaque_api.h"

#include <dlfcn.h>

#include <atomic>
#include <string>

#include "base/forks.h"

namespace slipstream::litert {
namespace {

bool find_all(abi::OpaqueApi& api) {
  bool complete = true;
  const auto find = [&]<class Function>(Function*& function, const std::string& name) {
    function = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name.c_str()));
    complete = complete && function != nullptr;
  };
  find(api.delegate_create, "TfLiteOpaqueDelegateCreate");
  find(api.delegate_delete, "TfLiteOpaqueDelegateDelete");
  find(api.execution_plan, "TfLiteOpaqueContextGetExecutionPlan");
  find(api.node_and_operator, "TfLiteOpaqueContextGetNodeAndRegistration");
  find(api.replace_node_subsets, "TfLiteOpaqueContextReplaceNodeSubsetsWithDelegateKernels");
  find(api.graph_outputs, "TfLiteOpaqueContextGetOutputs");
  find(api.acquire_subgraph, "TfLiteOpaqueContextAcquireSubgraphContext");
  find(api.release_subgraph, "TfLiteOpaqueContextReleaseSubgraphContext");
  find(api.tensor_count, "TfLiteOpaqueContextGetNumTensors");
  find(api.tensor, "TfLiteOpaqueContextGetOpaqueTensor");
  find(api.resize_tensor, "TfLiteOpaqueContextResizeTensor");
  find(api.report_error, "TfLiteOpaqueContextReportError");
  find(api.node_inputs, "TfLiteOpaqueNodeInputs");
  find(api.node_outputs, "TfLiteOpaqueNodeOutputs");
  find(api.node_params, "TfLiteOpaqueNodeGetBuiltinData");
  find(api.node_custom_options, "TfLiteOpaqueNodeGetCustomInitialData");
  find(api.node_user_data, "TfLiteOpaqueNodeGetUserData");
  find(api.tensor_type, "TfLiteOpaqueTensorType");
  find(api.tensor_rank, "TfLiteOpaqueTensorNumDims");
  find(api.tensor_extent, "TfLiteOpaqueTensorDim");
  find(api.tensor_signature_rank, "TfLiteOpaqueTensorGetNumDimsSignature");
  find(api.tensor_signature_extent, "TfLiteOpaqueTensorGetDimSignature");
  find(api.tensor_is_variable, "TfLiteOpaqueTensorIsVariable");
  find(api.tensor_bytes, "TfLiteOpaqueTensorByteSize");
  find(api.tensor_data, "TfLiteOpaqueTensorData");
  find(api.tensor_allocation, "TfLiteOpaqueTensorGetAllocationType");
  find(api.tensor_name, "TfLiteOpaqueTensorName");
  find(api.tensor_quantization, "TfLiteOpaqueTensorGetQuantization");
  find(api.tensor_scale, "TfLiteOpaqueTensorGetQuantizationParams");
  find(api.tensor_make_dynamic, "TfLiteOpaqueTensorSetAllocationTypeToDynamic");
  const std::string operators =
      dlsym(RTLD_DEFAULT, "TfLiteOperatorCreate") != nullptr ? "TfLiteOperator" : "TfLiteRegistrationExternal";
  find(api.operator_create, operators + "Create");
  find(api.operator_code, operators + "GetBuiltInCode");
  find(api.operator_name, operators + "GetCustomName");
  find(api.operator_version, operators + "GetVersion");
  find(api.operator_set_init, operators + "SetInit");
  find(api.operator_set_free, operators + "SetFree");
  find(api.operator_set_prepare, operators + "SetPrepare");
  find(api.operator_set_invoke, operators + "SetInvoke");
  return complete;
}

}  // namespace

// The loader keeps a library in memory once one of its symbols has been found this way, so the result stays valid.
const abi::OpaqueApi* opaque_api() {
  static abi::OpaqueApi api;
  static std::atomic<bool> found = false;
  if (found) return &api;
  abi::OpaqueApi candidate = {};
  if (!find_all(candidate)) return nullptr;
  const ProcessLock lock;
  if (!found) api = candidate;
  found = true;
  return &api;
}

}  // namespace slipstream::litert
