#include <algorithm>
#include <optional>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

// The axes along which the slices' beginnings count through all phases of their steps, the slowest first.
std::optional<Dims> counting_axes(const std::vector<const ops::Slice*>& slices) {
  const Dims& step = slices.front()->step;
  Dims axes;
  Index period = 1;
  while (period < std::ssize(slices)) {
    const Dims& begin = slices[period]->begin;
    const Index axis = std::find(begin.begin(), begin.end(), 1) - begin.begin();
    if (axis == begin.size() || step[axis] < 2 || std::count(axes.begin(), axes.end(), axis) > 0) return std::nullopt;
    axes.insert(0, axis);
    period *= step[axis];
  }
  if (period != std::ssize(slices) || period != elements(step)) return std::nullopt;
  for (Index phase = 0; phase < period; ++phase) {
    Dims begin = Dims::filled(step.size(), 0);
    for (Index i = axes.size() - 1, rest = phase; i >= 0; rest /= step[axes[i--]])
      begin[axes[i]] = rest % step[axes[i]];
    if (slices[phase]->begin != begin) return std::nullopt;
  }
  return axes;
}

// Whether a slice with this step and extent ends where the tensor does, whichever phase it takes.
bool spans(const ops::Slice& slice, const Dims& whole) {
  for (int axis = 0; axis < whole.size(); ++axis) {
    if (slice.step[axis] < 1 || whole[axis] % slice.step[axis] != 0 ||
        slice.extent[axis] != whole[axis] / slice.step[axis]) {
      return false;
    }
  }
  return true;
}

bool fuse_slices(Rewriter& graph, const Node& node) {
  if (!node.is<ops::Concat>() || node.inputs.size() < 2 || graph.count(node.outputs[0]) == 0) return false;
  std::vector<const ops::Slice*> slices;
  TensorId source = kNoTensor;
  for (const TensorId part : node.inputs) {
    const Node* cut = graph.made_only_for_reader_by<ops::Slice>(part);
    if (cut == nullptr || (source != kNoTensor && cut->inputs[0] != source)) return false;
    source = cut->inputs[0];
    const ops::Slice& slice = *slices.emplace_back(cut->as<ops::Slice>());
    if (slice.extent != graph.shape(part) || slice.step != slices.front()->step || !spans(slice, graph.shape(source)) ||
        !graph.same_encoding(source, part) || !graph.same_encoding(part, node.outputs[0])) {
      return false;
    }
  }
  const ops::Slice& first = *slices.front();
  const std::optional<Dims> phased = counting_axes(slices);
  if (!phased || first.step.size() + phased->size() > kMaxRank) return false;

  // Each strided axis is split into the slices' own and the phase.
  Dims split, places, order;
  for (int axis = 0; axis < first.step.size(); ++axis) {
    places.push_back(split.size());
    split.push_back(first.extent[axis]);
    if (first.step[axis] > 1) split.push_back(first.step[axis]);
  }
  for (int axis = 0; axis < places.size(); ++axis) {
    if (axis == node.as<ops::Concat>()->axis) {
      for (const Index other : *phased) order.push_back(places[other] + 1);
    }
    order.push_back(places[axis]);
  }
  graph.replace(node.outputs[0], graph.transpose(graph.reshape(source, split), order));
  return true;
}

}  // namespace

void fuse_patch_merging(Graph& graph) { rewrite_if_any<ops::Slice>(graph, fuse_slices); }

}  // namespace slipstream::passes
