#include "nnapi/runner.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "runtime/options.h"

namespace slipstream::nnapi {
namespace {

constexpr int kMostDefaultThreads = 4;

// The application's memory where kernels can use it, and else a copy.
class Addresses final : public Operands {
 public:
  void add_input(const void* data, Index bytes, bool must_copy) {
    inputs_.push_back(must_copy ? std::memcpy(copies_.emplace_back(bytes).data(), data, bytes)
                                : const_cast<void*>(data));
  }

  void add_output(std::byte* data, Index bytes, bool must_copy) {
    outputs_.push_back(must_copy ? copies_.emplace_back(bytes).data() : data);
    if (must_copy && data != nullptr) deliveries_.push_back({data, outputs_.back(), bytes});
  }

  void deliver() const {
    for (const Delivery& delivery : deliveries_) std::memcpy(delivery.to, delivery.from, delivery.bytes);
  }

  void* input(size_t position) override { return inputs_[position]; }
  void* output(size_t position, const Dims& /*shape*/) override { return outputs_[position]; }

 private:
  struct Delivery {
    void *to, *from;
    Index bytes;
  };

  std::vector<void*> inputs_, outputs_;
  std::vector<Buffer> copies_;
  std::vector<Delivery> deliveries_;
};

bool is_misaligned(const void* data, nn::Type type) {
  return reinterpret_cast<uintptr_t>(data) % nn::element_bytes(type) != 0;
}

}  // namespace

Log log_from_environment() { return {options_from_environment().log_threshold, nullptr}; }

Runner::Runner(std::shared_ptr<const OrderedModel> model) : model_(std::move(model)), log_(log_from_environment()) {
  const Options options = options_from_environment();
  accelerated_ = make_cpu_backend({options.isa, options.half_weights, options.fast_math});
  reference_ = make_reference_backend();
  const int threads = options.threads.value_or(0);
  engine_ = std::make_unique<Engine>(Backends{{accelerated_.get(), reference_.get()}, reference_.get()}, log_,
                                     threads > 0 ? threads : std::min(allowed_cores(), kMostDefaultThreads),
                                     options.rounding.value_or(Rounding::float32));

  const std::vector<std::string> obstacles = find_obstacles(*model_, model_->order);
  for (size_t index = 0; index < obstacles.size(); ++index) {
    require(obstacles[index].empty(), "operation ", index, ": ", obstacles[index]);
  }
  InputShapes shapes;
  for (const nn::OperandId id : model_->inputs) {
    if (!model_->operands[id].has_known_size()) return;
    shapes.emplace_back(model_->operands[id].dims);
  }
  plan(shapes);
}

void Runner::plan(const InputShapes& shapes) {
  executable_ = nullptr;
  Imported imported = import_model(*model_, model_->order, shapes);
  std::vector<Dims> dims;
  for (const TensorId id : imported.graph.inputs) dims.push_back(imported.graph[id].shape);
  auto executable = std::make_unique<Executable>(std::move(imported.graph), *engine_);
  executable->reshape(dims);
  shapes_ = shapes;
  states_ = std::move(imported.states);
  executable_ = std::move(executable);
}

bool Runner::run(const std::vector<Argument>& inputs, std::vector<Argument>& outputs) {
  const OrderedModel& model = *model_;
  InputShapes shapes;
  for (const Argument& input : inputs) shapes.push_back(input.data ? std::optional(input.dims) : std::nullopt);
  const std::lock_guard lock(mutex_);
  if (!executable_ || shapes != shapes_) plan(shapes);

  Addresses addresses;
  for (size_t position = 0; position < inputs.size(); ++position) {
    const Argument& input = inputs[position];
    if (input.data == nullptr) continue;
    addresses.add_input(input.data, static_cast<Index>(input.length),
                        is_misaligned(input.data, model.operands[model.inputs[position]].type));
  }
  for (const nn::OperandId id : states_) {
    if (const nn::Operand& operand = model.operands[id]; operand.value != nullptr) {
      addresses.add_input(operand.value, operand.bytes(), true);
    } else {
      const Argument& input = inputs[std::find(model.inputs.begin(), model.inputs.end(), id) - model.inputs.begin()];
      addresses.add_input(input.data, static_cast<Index>(input.length), true);
    }
  }
  bool all_fit = true;
  for (size_t position = 0; position < outputs.size(); ++position) {
    Argument& output = outputs[position];
    const Dims& shape = executable_->output_shape(position);
    const nn::Type type = model.operands[model.outputs[position]].type;
    const Index bytes = elements(shape) * nn::element_bytes(type);
    require(agrees(output.dims, shape), "output ", position, " has the shape ", shape, ", not the one that was given");
    output.dims.assign(shape.begin(), shape.end());
    all_fit = all_fit && (output.data == nullptr || static_cast<size_t>(bytes) <= output.length);
    addresses.add_output(output.data, bytes, output.data == nullptr || is_misaligned(output.data, type));
  }
  if (!all_fit) return false;
  executable_->run(addresses);
  addresses.deliver();
  return true;
}

}  // namespace slipstream::nnapi
