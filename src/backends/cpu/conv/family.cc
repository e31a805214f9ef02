// Gathers convolutions, pools and what follows them into chains.
#include <algorithm>
#include <utility>

#include "backends/cpu/conv/chain.h"
#include "backends/cpu/conv/layers.h"
#include "backends/cpu/conv/weight_choice.h"
#include "backends/cpu/elementwise/group.h"
#include "backends/cpu/families.h"
#include "backends/cpu/reduce.h"
#include "base/cpu.h"
#include "base/error.h"

namespace slipstream::cpu {
namespace {

bool is_image_pool(const Graph& graph, const Node& node) {
  const auto* pool = node.as<ops::Pool>();
  if (pool == nullptr || graph.input(node).shape.size() == 5 || pool->window.size[2] != 1) return false;
  const Tensor &input = graph.input(node), &output = graph.output(node);
  if (input.type != output.type || !is_float_or_affine(input) || !is_float_or_affine(output)) return false;
  return pool->kind != ops::Pool::l2 || input.type == DType::f32;
}

bool accepts(const Graph& graph, const Node& node) {
  return is_image_pool(graph, node) || convolution_numerics(graph, node).has_value();
}

// The image of a float node that only scales, shifts or clamps it, by amounts that are broadcast; else kNoTensor.
TensorId scaled_or_shifted(const Graph& graph, const Node& node) {
  using enum ops::Binary::Kind;
  if (!is_elementwise(graph, node) || graph.output(node).type != DType::f32) return kNoTensor;
  const auto is_image = [&](int i) {
    const Tensor& operand = graph.input(node, i);
    return operand.type == DType::f32 && !operand.constant && operand.shape == graph.output(node).shape;
  };
  if (node.is<ops::Clamp>()) return is_image(0) ? node.inputs[0] : kNoTensor;
  const auto* binary = node.as<ops::Binary>();
  if (binary == nullptr || is_image(0) == is_image(1)) return kNoTensor;
  const bool is_arithmetic = binary->kind == add || binary->kind == sub || binary->kind == mul || binary->kind == div;
  return is_arithmetic ? node.inputs[is_image(0) ? 0 : 1] : kNoTensor;
}

// The same for a product of any type that weighs its channels by a computed gate, as squeeze and excitation does.
TensorId gated(const Graph& graph, const Node& node) {
  const auto* binary = node.as<ops::Binary>();
  if (binary == nullptr || binary->kind != ops::Binary::mul || !is_elementwise(graph, node)) return kNoTensor;
  const int position = graph.input(node).shape == graph.output(node).shape ? 0 : 1;
  const Tensor &image = graph.input(node, position), &gate = graph.input(node, 1 - position);
  const bool is_gate = !gate.constant && gate.count() < image.count() && image.shape == graph.output(node).shape;
  return is_gate && !image.constant && is_float_or_affine(image) ? node.inputs[position] : kNoTensor;
}

// Gathers a chain from blocks. A block is a convolution, then a depthwise one or a pool, then a pointwise one, or any
// part of that. One block always makes a chain; more are added while the image between them would leave the cache.
class ChainBuilder {
 public:
  ChainBuilder(Builder& builder, NodeId first) : builder_(builder), graph_(builder.graph) {
    result_ = builder.node(first).inputs[0];
    members_.read(result_);
    append_block(first);
    while (is_followed_by_short_product() && append_block(builder.free_reader(result_))) {
    }
    // A chain can end only where all readers of its inner results have joined it.
    Snapshot complete = snapshot();
    while (can_go_on() && append_next_block() && is_worth_its_length()) {
      if (has_all_readers()) complete = snapshot();
    }
    layers_.resize(complete.layers);
    members_ = std::move(complete.members);
    result_ = complete.result;
    prepend_scaling();
  }

  void emit() {
    const Tensor& result = graph_[result_];
    Destination destination{result_, format_of(result), 0, layers_.back()->out.channels};
    destination.tensor = place_in_concatenation(destination);
    Step step = make_chain_step(builder_, std::move(layers_), batch_, members_.inputs[0], destination);
    step.inputs = members_.inputs;
    step.outputs = {destination.tensor};
    builder_.emit(members_.nodes, std::move(step));
  }

 private:
  enum class Stage { empty, convolved, windowed, closed };

  struct Snapshot {
    size_t layers;
    ChainMembers members;
    TensorId result;
  };

  Snapshot snapshot() const { return {layers_.size(), members_, result_}; }

  bool append_block(NodeId first) {
    const size_t before = layers_.size();
    stage_ = Stage::empty;
    for (NodeId next = first; next != kNoNode && append(next); next = builder_.free_reader(result_))
      append_expression();
    return layers_.size() > before;
  }

  // The product of one row takes little longer than starting a step and converting its input.
  bool is_followed_by_short_product() const {
    const NodeId next = builder_.free_reader(result_);
    return layers_.back()->out.pixels() == 1 && layers_.back()->macs > 0 && layers_.size() <= kMostLayers / 3 &&
           next != kNoNode && convolution_numerics(graph_, builder_.node(next)).has_value();
  }

  bool can_go_on() const {
    const Tensor& result = graph_[result_];
    const bool whole_lines =
        std::all_of(layers_.begin(), layers_.end(), [](const LayerPtr& layer) { return layer->line_multiple == 1; });
    return whole_lines && result.type == DType::f32 && !builder_.uses.is_output[result_] &&
           result.bytes() / batch_ > cache_sizes().level2 / 2;
  }

  bool append_next_block() {
    members_.inner.emplace_back(result_, layers_.back().get());
    const std::vector<NodeId>& readers = builder_.uses.readers[result_];
    return !readers.empty() && !builder_.is_taken(readers[0]) && append_block(readers[0]);
  }

  bool is_worth_its_length() const {
    const size_t room_for_staging = 8 + std::count_if(layers_.begin(), layers_.end(),
                                                      [](const LayerPtr& layer) { return layer->demand.by_length; });
    const Index image_bytes = graph_[members_.inner.back().first].bytes() / batch_;
    // Even lines that miss the core's own cache are better than an image that misses the shared one.
    const Index room = std::max(cache_sizes().level2, image_bytes / 3);
    // Lines that threads repeat cost less than an image that leaves their caches.
    const double most_repeated = image_bytes > builder_.threads * cache_sizes().level2 / 2 ? 0.3 : 0.12;
    const bool few_sides = std::all_of(layers_.begin(), layers_.end(),
                                       [](const LayerPtr& layer) { return std::ssize(layer->sides) <= kMostSides; });
    return few_sides && sides_match_ && layers_.size() + room_for_staging <= kMostLayers &&
           bytes_in_flight(layers_) <= room &&
           overlap(layers_) * (builder_.threads - 1) <= most_repeated * static_cast<double>(batch_);
  }

  bool has_all_readers() const {
    return std::all_of(members_.inner.begin(), members_.inner.end(), [&](const auto& inner) {
      const std::vector<NodeId>& readers = builder_.uses.readers[inner.first];
      return std::all_of(readers.begin(), readers.end(), [&](NodeId reader) {
        return std::count(members_.nodes.begin(), members_.nodes.end(), reader) > 0;
      });
    });
  }

  void push(LayerPtr layer) {
    layer->sides = std::exchange(members_.sides, {});
    // Nodes may read an inner result under another shape, but lines are passed on only as they are.
    for (const Layer* side : layer->sides)
      sides_match_ &= side->out.height == layer->out.height && side->out.width == layer->out.width;
    layers_.push_back(std::move(layer));
  }

  void push_depthwise(const Convolution& conv, Finishing finishing) {
    Convolution plain = conv;  // Of an input whose channels have been repeated.
    plain.groups = plain.in.channels = conv.out.channels;
    const auto make = suits_byte_slabs(builder_, plain)       ? make_byte_slab_layer
                      : suits_byte_depthwise(builder_, plain) ? make_byte_depthwise_layer
                      : suits_byte_window(builder_, plain)    ? make_byte_window_layer
                      : suits_pixel_layer(plain)              ? make_pixel_layer
                                                              : make_depthwise_layer;
    LayerPtr layer = make(builder_, plain, std::move(finishing));
    if (conv.group_outputs() > 1)
      layers_.push_back(make_channel_repeater(builder_.kernels, conv, layer->demand.format));
    push(std::move(layer));
  }

  bool continues(const Geometry& geometry) const {
    return layers_.empty() || (geometry.batch == batch_ && geometry.in == layers_.back()->out);
  }

  Finishing extended(Finishing finishing, NodeId id) {
    members_.nodes.push_back(id);
    absorb_followers(builder_, finishing, members_);
    result_ = finishing.result;
    return finishing;
  }

  bool append(NodeId id) {
    const Node& node = builder_.node(id);
    if (stage_ == Stage::closed || !accepts(graph_, node) || node.inputs[0] != result_) return false;
    return node.is<ops::Pool>() ? append_pool(id) : append_convolution(id);
  }

  bool append_pool(NodeId id) {
    const Node& node = builder_.node(id);
    const ops::Pool& pool = *node.as<ops::Pool>();
    require(graph_.input(node).shape.size() == 4, "it pools only images");
    const Geometry geometry = pool_geometry(graph_.input(node).shape, graph_.output(node).shape, pool.window);
    // A tall window would keep the whole image in flight, and leave the threads nothing to share.
    const bool tall = geometry.y.size > 8 || geometry.out.height == 1;
    if (!layers_.empty() && (stage_ > Stage::convolved || tall || !continues(geometry))) return false;
    batch_ = geometry.batch;
    push(make_pool_layer(builder_, node, geometry,
                         extended(finishing_for(graph_, node.outputs[0], pool.activation), id)));
    stage_ = tall ? Stage::closed : Stage::windowed;
    return true;
  }

  bool append_convolution(NodeId id) {
    const Convolution conv = describe_convolution(graph_, builder_.node(id));
    const bool dequantized = runs_dequantized(graph_, conv);
    if (!layers_.empty()) {
      // Dynamic quantisation needs its whole image first.
      // A block may start with any convolution that reads each line once.
      const bool starts = stage_ == Stage::empty && conv.y.span() <= conv.y.stride && !conv.is_matrix;
      const bool projects = ((conv.is_pointwise() && !conv.transposed) || starts) && conv.numerics != Numerics::dynamic;
      const bool fits =
          conv.is_depthwise() ? stage_ <= Stage::convolved && !conv.transposed : stage_ != Stage::convolved && projects;
      if (!fits || !continues(conv)) return false;
    }
    batch_ = conv.batch;
    Finishing finishing = extended(finishing_for(graph_, conv, dequantized), id);
    const bool rescales = builder_.rounding == Rounding::fixed_point && conv.numerics == Numerics::bytes &&
                          is_quantized_byte(graph_[conv.output]);
    if (rescales) leave_sums_for_rescaling(graph_, conv, finishing);
    if (conv.is_depthwise() && !conv.transposed) {
      push_depthwise(conv, std::move(finishing));
      stage_ = Stage::windowed;
    } else if (suits_byte_row(builder_, conv)) {
      push(make_byte_row_layer(builder_, conv, std::move(finishing)));
      stage_ = Stage::closed;
    } else if (suits_narrow_layer(builder_, conv, finishing)) {
      push(make_narrow_layer(builder_, conv, std::move(finishing)));
      stage_ = Stage::closed;
    } else if (suits_spreading(builder_, conv, finishing)) {
      layers_.push_back(make_tap_product_layer(builder_, conv));
      push(make_spread_layer(builder_, conv, std::move(finishing)));
      stage_ = Stage::closed;
    } else if (suits_winograd(builder_, conv, finishing)) {
      push(make_winograd_layer(builder_, conv, std::move(finishing)));
      stage_ = Stage::closed;
    } else if (suits_line_winograd(builder_, conv, finishing)) {
      push(make_line_winograd_layer(builder_, conv, std::move(finishing)));
      stage_ = stage_ == Stage::empty && conv.y.stride > 1 ? Stage::convolved : Stage::closed;
    } else {
      const auto make = suits_sparse_layer(builder_, conv)    ? make_sparse_layer
                        : suits_grouped_layer(builder_, conv) ? make_grouped_layer
                                                              : make_gemm_layer;
      push(make(builder_, conv, std::move(finishing)));
      stage_ = stage_ == Stage::empty && !conv.is_matrix && !conv.transposed ? Stage::convolved : Stage::closed;
    }
    if (rescales) push(make_rescaling_layer(builder_, conv));
    return true;
  }

  void append_expression() {
    const Extent extent = layers_.back()->out;
    const std::vector<NodeId> group = group_after(builder_, result_, [&](const Node& node) {
      return is_float_or_affine(graph_.output(node)) &&
             std::all_of(node.inputs.begin(), node.inputs.end(), [&](TensorId id) {
               return is_side_operand(graph_[id], graph_[result_], batch_, extent.channels);
             });
    });
    if (group.empty()) return;
    push(make_expression_layer(builder_, compile_expression(builder_, group), result_, batch_, extent, members_));
    members_.nodes.insert(members_.nodes.end(), group.begin(), group.end());
    result_ = builder_.node(group.back()).outputs[0];
  }

  // Models scale and shift their picture, normalise before a layer, or weigh its channels. On the way in, that saves a
  // trip through memory. For a picture it pays even though two bands need some of the same lines. A gate saves a step
  // at any size, which counts where threads meet after each.
  void prepend_scaling() {
    constexpr Index kMostPictureChannels = 4;
    constexpr size_t kMostNodes = 4;
    const Layer& first = *layers_.front();
    const Extent extent = first.in;
    const bool streams = first.input_lines({0, 2}).size() == 2 && first.macs > 0;
    const bool saves_a_trip = extent.channels <= kMostPictureChannels ||
                              (streams && 4 * extent.pixels() * extent.channels > cache_sizes().level2 / 4);
    if (first.demand.dynamic != Dynamic::no || 2 * layers_.size() >= kMostLayers) return;
    const Tensor& image = graph_[members_.inputs[0]];
    std::vector<NodeId> group;
    TensorId source = members_.inputs[0];
    while (group.size() < kMostNodes && builder_.uses.only_reader(source) != kNoNode) {
      const NodeId id = builder_.uses.producer[source];
      if (id == kNoNode || builder_.is_taken(id)) break;
      TensorId operand = saves_a_trip ? scaled_or_shifted(graph_, builder_.node(id)) : kNoTensor;
      if (operand == kNoTensor && streams && group.empty()) operand = gated(graph_, builder_.node(id));
      const std::vector<TensorId>& inputs = builder_.node(id).inputs;
      const auto fits = [&](TensorId input) { return is_side_operand(graph_[input], image, batch_, extent.channels); };
      if (operand == kNoTensor || !std::all_of(inputs.begin(), inputs.end(), fits)) break;
      group.insert(group.begin(), id);
      source = operand;
    }
    if (group.empty()) return;
    layers_.insert(layers_.begin(), make_expression_layer(builder_, compile_expression(builder_, group), source, batch_,
                                                          extent, members_));
    members_.inputs[0] = source;
    members_.nodes.insert(members_.nodes.end(), group.begin(), group.end());
  }

  // If the result only goes into a concatenation of channels, writes it there. Returns the tensor that is written.
  TensorId place_in_concatenation(Destination& destination) {
    const NodeId reader = builder_.free_reader(result_);
    const auto* concat = reader != kNoNode ? builder_.node(reader).as<ops::Concat>() : nullptr;
    if (concat == nullptr) return result_;
    const Node& node = builder_.node(reader);
    constexpr size_t kMostParts = 256;  // Each part looks at all the others.
    if (node.inputs.size() > kMostParts) return result_;
    const Tensor &part = graph_[result_], &whole = graph_.output(node);
    if (concat->axis != whole.shape.size() - 1 || part.shape.back() != destination.channels ||
        part.count() == destination.channels || format_of(part) != format_of(whole) ||
        encoding_of(part).scale != encoding_of(whole).scale ||
        std::count(node.inputs.begin(), node.inputs.end(), result_) != 1) {
      return result_;
    }
    for (size_t i = 0; node.inputs[i] != result_; ++i) destination.first_channel += graph_.input(node, i).shape.back();
    destination.channels = whole.shape.back();
    builder_.mark_concatenated(result_);
    return node.outputs[0];
  }

  Builder& builder_;
  const Graph& graph_;
  std::vector<LayerPtr> layers_;
  ChainMembers members_;
  TensorId result_;
  Index batch_ = 1;
  Stage stage_ = Stage::empty;
  bool sides_match_ = true;
};

void build(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (pools_as_reduction(builder.graph, node)) return;
  if (accepts(builder.graph, node) && builder.graph.input(node).count() > 0) ChainBuilder(builder, id).emit();
}

}  // namespace

const Family kConvolutionFamily = {accepts, build};

}  // namespace slipstream::cpu
