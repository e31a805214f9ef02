#include "backends/cpu/builder.h"

#include <algorithm>

#include "base/error.h"

namespace slipstream::cpu {
namespace {

template <class... Ops>
Index stored_weight_bytes(const Graph& graph) {
  Index bytes = 0;
  for (const Node& node : graph.nodes) {
    const bool has_weights = (node.is<Ops>() || ...);
    if (const Constant* weights = has_weights ? graph.input(node, 1).constant.get() : nullptr) {
      bytes += byte_size(weights->stored().type, weights->count());
    }
  }
  return bytes;
}

}  // namespace

Builder::Builder(Graph simplified, const kernels::Table& table, const CpuOptions& cpu_options,
                 const CompileContext& context)
    : graph(std::move(simplified)),
      uses(graph),
      kernels(table),
      options(cpu_options),
      weights(context.weights),
      threads(context.threads),
      rounding(context.rounding),
      matrix_bytes(stored_weight_bytes<ops::FullyConnected>(graph)),
      weight_bytes(matrix_bytes + stored_weight_bytes<ops::Conv2D, ops::TransposeConv2D>(graph)),
      packings_seen_(weights.packings()),
      taken_(graph.nodes.size()),
      has_home_(uses.is_output) {
  for (const TensorId id : graph.inputs) has_home_[id] = true;
}

const kernels::Table& Builder::narrower_kernels() const {
  return kernels.lanes == 16 && kernels.isa != Isa::emulated512 ? kernels::best_table(Isa::avx2) : kernels;
}

NodeId Builder::free_reader(TensorId id) const {
  const NodeId reader = uses.only_reader(id);
  return reader != kNoNode && !taken_[reader] ? reader : kNoNode;
}

NodeId Builder::free_producer(TensorId id) const {
  const NodeId producer = uses.producer[id];
  return producer != kNoNode && !taken_[producer] && uses.only_reader(id) != kNoNode ? producer : kNoNode;
}

void Builder::take(const std::vector<NodeId>& nodes) {
  for (const NodeId id : nodes) taken_[id] = true;
}

void Builder::release_packed_weights(const std::vector<NodeId>& nodes, const Step& step) {
  if (std::exchange(packings_seen_, weights.packings()) == weights.packings()) return;
  for (const NodeId id : nodes) {
    for (const TensorId input : node(id).inputs) {
      if (input == kNoTensor || !graph[input].constant || std::count(step.inputs.begin(), step.inputs.end(), input) > 0)
        continue;
      release_pages(*graph[input].constant);
    }
  }
}

void Builder::release_pages(const Constant& constant) const {
  model_pages_.release(constant.stored().data, byte_size(constant.stored().type, constant.count()));
}

void Builder::emit(const std::vector<NodeId>& nodes, Step step) {
  take(nodes);
  release_packed_weights(nodes, step);
  std::vector<int>& origins = step.origins;
  for (const NodeId id : nodes) origins.insert(origins.end(), node(id).origins.begin(), node(id).origins.end());
  std::sort(origins.begin(), origins.end());
  origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
  steps_.emplace_back(*std::max_element(nodes.begin(), nodes.end()), std::move(step));
}

bool Builder::can_be_view(TensorId id) const {
  return !graph[id].constant && (id >= std::ssize(has_home_) || !has_home_[id]);
}

void Builder::alias(TensorId view, TensorId base, Index offset) {
  has_home_.resize(graph.tensors.size());
  has_home_[view] = true;
  aliases_.push_back({view, base, offset});
}

Program Builder::finish() && {
  for (NodeId id = 0; id < std::ssize(taken_); ++id) {
    require(taken_[id], "it has no kernel for node ", node(id).origins.empty() ? id : node(id).origins.front());
  }
  model_pages_.release_rest();
  std::stable_sort(steps_.begin(), steps_.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  Program program{std::move(graph), {}, std::move(aliases_)};
  for (auto& [position, step] : steps_) program.steps.push_back(std::move(step));
  return program;
}

}  // namespace slipstream::cpu
