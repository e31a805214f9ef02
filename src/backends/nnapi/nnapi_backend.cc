#include "backends/nnapi/nnapi_backend.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/nnapi/lowering.h"
#include "graph/macs.h"
#include "graph/shapes.h"
#include "runtime/excerpt.h"

namespace slipstream::nnapi_backend {
namespace {

// One call of a compiled model. New states go to scratch first, since NNAPI's inputs and outputs must not overlap.
class Call {
 public:
  Call(const std::shared_ptr<const Library>& library, const Graph& graph, Lowered lowered, std::string backend)
      : compilation_(library, std::move(lowered.model)),
        backend_(std::move(backend)),
        inputs_(lowered.inputs.size()),
        outputs_(graph.outputs.size()) {
    for (const TensorId id : lowered.states) {
      const size_t input = std::find(lowered.inputs.begin(), lowered.inputs.end(), id) - lowered.inputs.begin();
      addresses_.push_back(states_.emplace_back(input, Buffer(graph[id].bytes())).second.data());
    }
    addresses_.insert(addresses_.begin(), outputs_, nullptr);
  }

  void operator()(const Frame& frame) {
    std::copy_n(frame.outputs, outputs_, addresses_.begin());
    try {
      compilation_.run({frame.inputs, inputs_}, addresses_);
    } catch (const Error& error) {
      throw RunFailure(backend_, error.what());
    }
    for (const auto& [input, value] : states_) std::memcpy(frame.inputs[input], value.data(), value.size());
  }

 private:
  Compilation compilation_;
  std::string backend_;
  size_t inputs_, outputs_;
  std::vector<std::pair<size_t, Buffer>> states_;  // Which input, and its new value.
  std::vector<void*> addresses_;                   // Of the model's outputs.
};

class NnapiBackend final : public ExternalBackend {
 public:
  explicit NnapiBackend(const NnapiOptions& options) : name_(options.name) {
    try {
      library_ = std::make_shared<const Library>(options.library, options.device);
    } catch (const Error& error) {
      unavailable_ = error.what();
    }
  }

  std::string_view name() const override { return name_; }
  Refusal unavailable() const override { return unavailable_; }

  // A device can only be asked about a whole model, so the node becomes one, with the shapes that the file suggests.
  Refusal refusal(const Graph& graph, const Node& node) const override {
    if (unavailable_) return unavailable_;
    for (size_t position = first_shape_operand(node); position < node.inputs.size(); ++position) {
      if (node.has_input(position) && !graph.input(node, position).constant) {
        return "its shape depends on a tensor that is not constant";
      }
    }
    try {
      Graph trial = cut_out(graph, {node}, node.outputs).graph;
      specialize(trial, trial.nodes[0]);
      if (library_->supports(lower(std::move(trial), library_->abilities()).model)) return std::nullopt;
      return "the device does not support it";
    } catch (const Error& error) {
      return error.what();
    }
  }

  Program compile(Graph share, const CompileContext& /*context*/) const override {
    Lowered lowered = lower(share, library_->abilities());
    Step step{"nnapi", {}, lowered.inputs, share.outputs};
    Index integer_macs = 0;
    for (const Node& node : share.nodes) {
      for (const int origin : node.origins) {
        if (step.origins.empty() || step.origins.back() != origin) step.origins.push_back(origin);
      }
      step.macs += macs_of(share, node);
      if (!is_floating(share.output(node).type)) integer_macs += macs_of(share, node);
    }
    if (2 * integer_macs > step.macs) step.arithmetic = Arithmetic::int8;
    for (const nn::Operand& operand : lowered.model.operands) {
      if (operand.value != nullptr) step.weight_bytes += operand.bytes();
    }
    const auto call = std::make_shared<Call>(library_, share, std::move(lowered), name_);
    step.run = [call](const Frame& frame) { (*call)(frame); };
    return {std::move(share), {std::move(step)}};
  }

 private:
  std::string name_;
  std::shared_ptr<const Library> library_;
  Refusal unavailable_;
};

}  // namespace
}  // namespace slipstream::nnapi_backend

namespace slipstream {

std::unique_ptr<ExternalBackend> make_nnapi_backend(const NnapiOptions& options) {
  return std::make_unique<nnapi_backend::NnapiBackend>(options);
}

}  // namespace slipstream
