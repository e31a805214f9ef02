// Finds the nodes after a layer that its epilogue can apply.
#include <algorithm>
#include <cmath>

#include "backends/cpu/conv/finishing.h"
#include "backends/cpu/elementwise/group.h"

namespace slipstream::cpu {
namespace {

using kernels::kColumnSlack;

// A constant's value for each channel; empty unless it varies only by channel.
std::vector<float> channel_values(const Tensor& tensor, Index channels) {
  if (!tensor.constant || tensor.type != DType::f32) return {};
  const Index count = tensor.count();
  if (count != 1 && (count != channels || tensor.shape.back() != channels)) return {};
  std::vector<float> values(channels + kColumnSlack, *tensor.constant->as<float>());
  std::copy_n(tensor.constant->as<float>(), count, values.begin());
  return values;
}

class Absorber {
 public:
  Absorber(const Builder& builder, Finishing& finishing, ChainMembers& members)
      : builder_(builder), graph_(builder.graph), finishing_(finishing), members_(members) {}

  bool absorb(NodeId id) {
    const Node& node = builder_.node(id);
    if (node.outputs.size() != 1) return false;
    const Tensor &before = graph_[finishing_.result], &after = graph_.output(node);
    if (after.type != DType::f32 || after.count() != before.count()) return false;
    if (finishing_.residual_is_last) return false;
    if (const auto* clamp = node.as<ops::Clamp>()) return tighten(*clamp);
    if (std::isfinite(finishing_.bounds.min) || std::isfinite(finishing_.bounds.max) || !finishing_.slope.empty() ||
        finishing_.hard_swish) {
      return finishing_.residual_is_last = add_after_activation(id);
    }
    if (const auto* unary = node.as<ops::Unary>()) {
      if (unary->kind == ops::Unary::hard_swish) {
        finishing_.name += " + hard swish";
        return finishing_.hard_swish = true;
      }
      return unary->kind == ops::Unary::leaky_relu &&
             set_slope(std::vector<float>(finishing_.channels + kColumnSlack, unary->alpha));
    }
    const auto* binary = node.as<ops::Binary>();
    if (binary == nullptr || node.inputs[0] == node.inputs[1]) return false;
    const bool first = node.inputs[0] == finishing_.result;
    const TensorId other = node.inputs[first ? 1 : 0];
    std::vector<float> values = channel_values(graph_[other], finishing_.channels);
    if (binary->kind == ops::Binary::prelu) return first && set_slope(std::move(values));
    if (finishing_.has_residual()) return reweigh(binary->kind, other) && tighten(binary->activation);
    if (!values.empty()) return apply_by_channel(binary->kind, values, first) && tighten(binary->activation);
    if (binary->kind != ops::Binary::add || !can_be_residual(other)) return false;
    add_residual(finishing_.is_product ? without_scale_and_shift(other) : other);
    return tighten(binary->activation);
  }

 private:
  // An addition that has followers of its own is better left to one expression with them.
  bool add_after_activation(NodeId id) {
    const Node& node = builder_.node(id);
    const auto* binary = node.as<ops::Binary>();
    if (binary == nullptr || binary->kind != ops::Binary::add || binary->activation != ops::Clamp{} ||
        finishing_.has_residual() || node.inputs[0] == node.inputs[1]) {
      return false;
    }
    const NodeId next = builder_.free_reader(node.outputs[0]);
    if (next != kNoNode && is_elementwise(graph_, builder_.node(next))) return false;
    const TensorId other = node.inputs[node.inputs[0] == finishing_.result ? 1 : 0];
    if (!can_be_residual(other)) return false;
    add_residual(other);
    return true;
  }

  bool tighten(ops::Clamp clamp) {
    kernels::Bounds& bounds = finishing_.bounds;
    const auto within = [&](float x) { return std::min(std::max(x, clamp.min), clamp.max); };
    bounds = {within(bounds.min), within(bounds.max)};
    return true;
  }

  bool set_slope(std::vector<float> slope) {
    if (slope.empty()) return false;
    finishing_.slope = std::move(slope);
    finishing_.name += " + prelu";
    return true;
  }

  bool apply_by_channel(ops::Binary::Kind kind, const std::vector<float>& values, bool result_is_first) {
    std::vector<float>&scale = finishing_.scale, &bias = finishing_.bias;
    if (kind == ops::Binary::mul) {
      if (!std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); })) return false;
      scale.resize(values.size(), 1);
      for (size_t i = 0; i < scale.size(); ++i) scale[i] *= values[i];
      for (size_t i = 0; i < bias.size(); ++i) bias[i] *= values[i];
      return true;
    }
    if (kind != ops::Binary::add && (kind != ops::Binary::sub || !result_is_first)) return false;
    bias.resize(values.size(), 0);
    for (size_t i = 0; i < bias.size(); ++i) bias[i] += kind == ops::Binary::add ? values[i] : -values[i];
    return true;
  }

  // Scaling a sum that includes the residual, or adding the residual again, only changes the weights of the two.
  bool reweigh(ops::Binary::Kind kind, TensorId other) {
    std::vector<float> weights = finishing_.residual_weights;
    weights.resize(finishing_.channels + kColumnSlack, 1);
    if (kind == ops::Binary::add && other == finishing_.residual_tensor) {
      for (float& weight : weights) weight += 1;
    } else {
      if (kind != ops::Binary::mul || graph_[other].count() != 1) return false;
      const std::vector<float> factors = channel_values(graph_[other], finishing_.channels);
      if (factors.empty()) return false;
      for (float& weight : weights) weight *= factors[0];
      const bool are_normal = std::all_of(weights.begin(), weights.end(), [](float x) { return std::isnormal(x); });
      if (!are_normal || !apply_by_channel(kind, factors, true)) return false;
    }
    finishing_.residual_weights = std::move(weights);
    return true;
  }

  // If the tensor is made only for the chain, by a plain sum or product with a constant for each channel, takes that
  // node, moves `tensor` to its other operand, and returns the constant.
  std::vector<float> take_by_channel(TensorId& tensor, ops::Binary::Kind kind) {
    const NodeId id = builder_.uses.producer[tensor];
    if (id == kNoNode || builder_.is_taken(id) || builder_.uses.only_reader(tensor) == kNoNode ||
        std::count(members_.nodes.begin(), members_.nodes.end(), id) > 0) {
      return {};
    }
    const Node& node = builder_.node(id);
    const auto* binary = node.as<ops::Binary>();
    if (binary == nullptr || binary->kind != kind || binary->activation != ops::Clamp{}) return {};
    const int constant = graph_.input(node, 0).constant ? 0 : 1;
    const Tensor& operand = graph_.input(node, 1 - constant);
    std::vector<float> values = channel_values(graph_.input(node, constant), finishing_.channels);
    if (values.empty() || operand.type != DType::f32 || operand.count() != graph_[tensor].count()) return {};
    members_.nodes.push_back(id);
    tensor = node.inputs[1 - constant];
    return values;
  }

  // Converters fold a norm's gain and bias into the products that read it, which leaves them only on the residual.
  TensorId without_scale_and_shift(TensorId residual) {
    const std::vector<float> shift = take_by_channel(residual, ops::Binary::add);
    if (!shift.empty()) apply_by_channel(ops::Binary::add, shift, true);
    finishing_.residual_weights = take_by_channel(residual, ops::Binary::mul);
    return residual;
  }

  // Zeros appended to the channels add nothing, so such a Pad need not run.
  bool only_appends_channels(const Node& node) const {
    const auto* pad = node.as<ops::Pad>();
    if (pad == nullptr || pad->mode != ops::Pad::constant || node.has_input(1)) return false;
    const Tensor &input = graph_.input(node), &output = graph_.output(node);
    return input.count() > 0 && !input.shape.empty() && pad->before.back() == 0 &&
           output.shape.back() == finishing_.channels &&
           input.count() / input.shape.back() == output.count() / output.shape.back();
  }

  bool can_be_residual(TensorId id) const {
    return graph_[id].type == DType::f32 && graph_[id].count() == graph_[finishing_.result].count();
  }

  void add_residual(TensorId residual) {
    finishing_.residual_tensor = residual;
    finishing_.residual_channels = finishing_.channels;
    const NodeId producer = builder_.free_producer(residual);
    if (producer != kNoNode && only_appends_channels(builder_.node(producer))) {
      members_.nodes.push_back(producer);
      residual = builder_.node(producer).inputs[0];
      finishing_.residual_channels = graph_[residual].shape.back();
    }
    finishing_.residual_operand = members_.read(residual);
    finishing_.name += " + add";
  }

  const Builder& builder_;
  const Graph& graph_;
  Finishing& finishing_;
  ChainMembers& members_;
};

}  // namespace

void absorb_followers(const Builder& builder, Finishing& finishing, ChainMembers& members) {
  Absorber absorber(builder, finishing, members);
  while (!finishing.rounds) {
    const NodeId next = builder.free_reader(finishing.result);
    if (next == kNoNode || !absorber.absorb(next)) return;
    members.nodes.push_back(next);
    finishing.result = builder.node(next).outputs[0];
  }
}

}  // namespace slipstream::cpu
