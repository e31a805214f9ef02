#include <algorithm>

#include "graph/passes/axes.h"
#include "graph/passes/channels.h"
#include "graph/passes/digits.h"

namespace slipstream::passes {
namespace {

// The new weights stay in memory, so they may be no larger than the image that they save work on.
bool may_reorder(const Rewriter& graph, const Node* node, TensorId image) {
  return node != nullptr && node->is<ops::Conv2D>() && has_plain_weights(graph, *node) &&
         graph.count(node->inputs[1]) <= graph.count(image);
}

bool is_slower(Digit a, Digit b) { return a.stride > b.stride; }

// Where the digits lead, in the order of their counting.
std::vector<Index> places_of(const Digits& digits) {
  std::vector<Index> places = {0};
  for (const Digit digit : digits) {
    std::vector<Index> finer;
    for (const Index place : places) {
      for (Index i = 0; i < digit.extent; ++i) finer.push_back(place + i * digit.stride);
    }
    places = std::move(finer);
  }
  return places;
}

// Splits the digit that counts through both the channels of the source and its pixels, if there is one.
bool split_at_channels(Digits& digits, Index channels) {
  const auto across = std::find_if(digits.begin(), digits.end(), [&](Digit digit) {
    return digit.stride < channels && digit.stride * digit.extent > channels;
  });
  if (across == digits.end()) return true;
  const Index span = across->stride * across->extent;
  if (channels % across->stride != 0 || span % channels != 0) return false;
  across->extent = channels / across->stride;
  digits.insert(across, {span / channels, channels});
  return true;
}

// The convolution before a Transpose makes its channels in the order in which that reads them.
bool reorder_outputs(Rewriter& graph, const Node& transpose, const Remember& remember) {
  std::optional<Digits> digits = digits_of(graph, &transpose);
  const Node* conv = digits ? sole_maker_before_reshape(graph, transpose.inputs[0]) : nullptr;
  if (!digits || digits->empty() || !may_reorder(graph, conv, transpose.inputs[0])) return false;
  const Dims shape = graph.shape(conv->outputs[0]);
  const Index channels = shape[3];
  if (!split_at_channels(*digits, channels) || digits->back().stride >= channels) return false;
  Digits old;
  Index stride = channels;
  for (Digit& digit : *digits) {
    if (digit.stride >= channels) continue;
    old.push_back(digit);
    digit.stride = stride /= digit.extent;
  }
  const Digits fewest = joined_digits({*digits}, {0});
  if (std::is_sorted(old.begin(), old.end(), is_slower) || fewest.size() > kMaxRank) return false;

  const std::vector<Index> places = places_of(old);
  const TensorId filter = take_channels(graph, conv->inputs[1], 0, places, remember);
  const TensorId bias = conv->has_input(2) ? take_channels(graph, conv->inputs[2], 0, places, remember) : kNoTensor;
  const TensorId image = graph.emit(conv->op, {conv->inputs[0], filter, bias}, conv->outputs[0], shape);
  graph.replace(transpose.outputs[0], read_by_digits(graph, image, fewest));
  return true;
}

// The convolution after a Transpose takes its channels in the order in which they lay before that.
bool reorder_inputs(Rewriter& graph, const Node& conv, const Remember& remember) {
  if (!conv.is<ops::Conv2D>() || !may_reorder(graph, &conv, conv.inputs[0])) return false;
  const Dims shape = graph.shape(conv.inputs[0]);
  const Node* transpose = sole_maker_before_reshape(graph, conv.inputs[0]);
  const std::optional<Digits> digits = digits_of(graph, transpose);
  auto axes = digits ? digits_by_axis(*digits, shape) : std::nullopt;
  if (!axes) return false;
  const Digits before = axes->back();
  Digits& after = axes->back();
  if (std::is_sorted(before.begin(), before.end(), is_slower)) return false;
  std::sort(after.begin(), after.end(), is_slower);
  const Digits fewest = joined_digits(*axes, identity_order(4));
  if (after.back().stride != 1 || fewest.size() > kMaxRank) return false;

  Digits old = after;  // As they count through the filter's channels.
  Index stride = shape[3];
  for (const Digit digit : before) {
    const auto same = std::lower_bound(after.begin(), after.end(), digit, is_slower);
    old[same - after.begin()].stride = stride /= digit.extent;
  }
  Node reordered = conv;
  reordered.inputs[0] = graph.reshape(read_by_digits(graph, transpose->inputs[0], fewest), shape);
  reordered.inputs[1] = take_channels(graph, conv.inputs[1], 3, places_of(old), remember);
  graph.emit(std::move(reordered));
  return true;
}

}  // namespace

void reorder_channels(Graph& graph, const Remember& remember) {
  rewrite_if_any<ops::Transpose>(graph, [&](Rewriter& rewriter, const Node& node) {
    return reorder_outputs(rewriter, node, remember) || reorder_inputs(rewriter, node, remember);
  });
}

}  // namespace slipstream::passes
