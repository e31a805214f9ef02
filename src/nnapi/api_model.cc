// The C API: building a model.
#include <algorithm>
#include <cmath>
#include <set>

#include "graph/limits.h"
#include "nnapi/objects.h"

using namespace slipstream;
using namespace slipstream::nnapi;

namespace {

OrderedModel& open_model(ANeuralNetworksModel* handle) {
  expect_present(handle);
  expect_state(!handle->is_finished, "the model is finished");
  return *handle->model;
}

nn::Operand& operand_at(ANeuralNetworksModel* handle, int32_t index) {
  std::vector<nn::Operand>& operands = open_model(handle).operands;
  require(index >= 0 && index < std::ssize(operands), "there is no operand ", index);
  return operands[index];
}

nn::Operand& constant_at(ANeuralNetworksModel* handle, int32_t index, size_t length) {
  nn::Operand& operand = operand_at(handle, index);
  require(operand.has_known_size(), "the shape of a constant must be fully known");
  require(length == static_cast<size_t>(operand.bytes()), "operand ", index, " has ", operand.bytes(), " bytes, not ",
          length);
  return operand;
}

nn::OperandIds checked_ids(const nn::Model& model, uint32_t count, const uint32_t* ids) {
  if (count > 0) expect_present(ids);
  for (uint32_t i = 0; i < count; ++i) require(ids[i] < model.operands.size(), "there is no operand ", ids[i]);
  return {ids, ids + count};
}

// An operation of the specification that we lack may be added, so that a client can ask which are supported.
void add_operation(ANeuralNetworksModel* handle, bool is_extension, Code code, uint32_t input_count,
                   const uint32_t* inputs, uint32_t output_count, const uint32_t* outputs) {
  OrderedModel& model = open_model(handle);
  require(std::ssize(model.operations) < kMaxNodes, "the model is past the limit of ", kMaxNodes, " operations");
  nn::Operation operation{code, checked_ids(model, input_count, inputs), checked_ids(model, output_count, outputs)};
  const bool has_rules = !nn::name_of(code).empty();
  require(
      is_extension ? code >= Code::first_extension && has_rules : code >= Code::add && code <= Code::last_of_level_4,
      "there is no operation ", static_cast<int>(code));
  if (has_rules) nn::check_signature(model, operation);
  model.operations.push_back(std::move(operation));
}

// Checks that each operand that is used has one source, and finds an order in which the operations can run.
std::vector<size_t> running_order(const nn::Model& model) {
  std::vector<int> sources(model.operands.size());
  for (size_t id = 0; id < sources.size(); ++id) {
    const nn::Operand& operand = model.operands[id];
    require(operand.type != nn::Type::tensor_quant8_symm_per_channel || !operand.channel_scales.empty(), "operand ", id,
            " lacks its scales");
    sources[id] = operand.value != nullptr || operand.is_omitted ? 1 : 0;
  }
  for (const nn::OperandId id : model.inputs) require(++sources[id] == 1, "input operand ", id, " has two sources");
  std::vector<bool> is_ready(sources.begin(), sources.end());
  require(!model.outputs.empty(), "the model has no output");
  for (const nn::OperandId id : model.outputs) {
    require(++sources[id] == 1, "output operand ", id, " is listed twice, or is an input or a constant");
  }

  std::vector<size_t> order, missing_inputs(model.operations.size());
  std::vector<std::vector<size_t>> waiting_readers(model.operands.size());
  for (size_t index = 0; index < model.operations.size(); ++index) {
    for (const nn::OperandId id : model.operations[index].inputs) {
      if (is_ready[id]) continue;
      waiting_readers[id].push_back(index);
      ++missing_inputs[index];
    }
  }
  // The application's order is kept where it is a running order, since that tends to keep few results alive.
  std::set<size_t> runnable;
  for (size_t index = 0; index < missing_inputs.size(); ++index) {
    if (missing_inputs[index] == 0) runnable.insert(index);
  }
  while (!runnable.empty()) {
    order.push_back(runnable.extract(runnable.begin()).value());
    for (const nn::OperandId id : model.operations[order.back()].outputs) {
      require(!is_ready[id], "operand ", id, " has two sources");
      is_ready[id] = true;
      for (const size_t reader : waiting_readers[id]) {
        if (--missing_inputs[reader] == 0) runnable.insert(reader);
      }
    }
  }
  require(order.size() == model.operations.size(), "an operand is read but never written, or depends on itself");
  for (const nn::OperandId id : model.outputs) require(is_ready[id], "output operand ", id, " is never written");
  return order;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int ANeuralNetworksModel_create(ANeuralNetworksModel** model) {
  return guarded([&] {
    expect_present(model);
    *model = nullptr;
    *model = new ANeuralNetworksModel{std::make_shared<OrderedModel>()};
  });
}

void ANeuralNetworksModel_free(ANeuralNetworksModel* model) { delete model; }

int ANeuralNetworksModel_addOperand(ANeuralNetworksModel* model, const ANeuralNetworksOperandType* type) {
  return guarded([&] {
    expect_present(type);
    std::vector<nn::Operand>& operands = open_model(model).operands;
    require(type->rank == 0 || type->dims != nullptr, "the dimensions are missing");
    nn::Operand operand{type->type, {type->dims, type->dims + type->rank}, type->scale, type->zero_point};
    nn::check_operand(operand);
    operands.push_back(std::move(operand));
  });
}

int ANeuralNetworksModel_setOperandValue(ANeuralNetworksModel* model, int32_t index, const void* value, size_t length) {
  return guarded([&] {
    if (length > 0) expect_present(value);
    nn::Operand& operand = value == nullptr ? operand_at(model, index) : constant_at(model, index, length);
    if (value != nullptr && length <= nn::kMostCopiedBytes) {
      operand.copy_value(value, length);
    } else {
      operand.value = value;
    }
    operand.is_omitted = value == nullptr;
  });
}

int ANeuralNetworksModel_setOperandValueFromMemory(ANeuralNetworksModel* model, int32_t index,
                                                   const ANeuralNetworksMemory* memory, size_t offset, size_t length) {
  return guarded([&] {
    expect_present(model, memory);
    const Region& region = *memory->region;
    require(region.is_readable && !region.operand, "this memory cannot hold a constant");
    const std::byte* value = region.at(offset, length);
    nn::Operand& operand = constant_at(model, index, length);
    operand.value = value;
    operand.owner = region.owner;
    operand.is_omitted = false;
  });
}

int ANeuralNetworksModel_setOperandValueFromModel(ANeuralNetworksModel* model, int32_t index,
                                                  const ANeuralNetworksModel* value) {
  return guarded([&] {
    expect_present(value);
    operand_at(model, index);
    fail("there is no control flow");
  });
}

int ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(ANeuralNetworksModel* model, int32_t index,
                                                             const ANeuralNetworksSymmPerChannelQuantParams* channels) {
  return guarded([&] {
    expect_present(channels);
    expect_present(channels->scales);
    nn::Operand& operand = operand_at(model, index);
    require(operand.type == nn::Type::tensor_quant8_symm_per_channel, "operand ", index, " is of another type");
    require(
        channels->axis < operand.dims.size() && channels->count > 0 && operand.dims[channels->axis] == channels->count,
        "the scales do not fit the operand's shape");
    const std::span scales(channels->scales, channels->count);
    for (const float scale : scales) require(scale > 0 && std::isfinite(scale), "a scale must be positive");
    operand.channel_scales.assign(scales.begin(), scales.end());
    operand.channel_axis = channels->axis;
  });
}

int ANeuralNetworksModel_addOperation(ANeuralNetworksModel* model, Code code, uint32_t input_count,
                                      const uint32_t* inputs, uint32_t output_count, const uint32_t* outputs) {
  return guarded([&] { add_operation(model, false, code, input_count, inputs, output_count, outputs); });
}

int ANeuralNetworksModel_addOperationEx(ANeuralNetworksModel* model, Code code, uint32_t input_count,
                                        const uint32_t* inputs, uint32_t output_count, const uint32_t* outputs) {
  return guarded([&] { add_operation(model, true, code, input_count, inputs, output_count, outputs); });
}

int ANeuralNetworksModel_identifyInputsAndOutputs(ANeuralNetworksModel* model, uint32_t input_count,
                                                  const uint32_t* inputs, uint32_t output_count,
                                                  const uint32_t* outputs) {
  return guarded([&] {
    OrderedModel& open = open_model(model);
    nn::OperandIds checked_inputs = checked_ids(open, input_count, inputs);
    open.outputs = checked_ids(open, output_count, outputs);
    open.inputs = std::move(checked_inputs);
  });
}

// It only allows less precision, so ignoring it is correct.
int ANeuralNetworksModel_relaxComputationFloat32toFloat16(ANeuralNetworksModel* model, bool /*allow*/) {
  return guarded([&] { open_model(model); });
}

int ANeuralNetworksModel_finish(ANeuralNetworksModel* model) {
  return guarded([&] {
    OrderedModel& open = open_model(model);
    finish(model->is_finished, [&] { open.order = running_order(open); });
    model->is_valid = true;
  });
}

int ANeuralNetworksModel_getSupportedOperationsForDevices(const ANeuralNetworksModel* model,
                                                          const ANeuralNetworksDevice* const* devices, uint32_t count,
                                                          bool* supported) {
  return guarded([&] {
    expect_present(model, supported);
    check_devices(devices, count);
    expect_state(model->is_valid, "the model is not finished");
    const Log log = log_from_environment();
    const std::vector<std::string> obstacles = find_obstacles(*model->model, model->model->order);
    for (size_t index = 0; index < obstacles.size(); ++index) {
      supported[index] = obstacles[index].empty();
      if (!supported[index]) log(Severity::info, "NNAPI operation ", index, " is not supported: ", obstacles[index]);
    }
  });
}

}  // extern "C"
#pragma GCC visibility pop
