#include "backends/cpu/conv/lookahead.h"

#include <algorithm>
#include <utility>

#include "base/prefetch.h"

namespace slipstream::cpu {
namespace {

constexpr Index kLargeImageBytes = 1 << 20, kMostBorderBytes = 32 << 10;

// Those of the lines that the image has.
kernels::Upcoming input_lines(const Chain& chain, const std::byte* input, Range lines) {
  const Layer& first = chain.first();
  const Index begin = std::clamp<Index>(lines.begin, 0, first.in.height),
              end = std::clamp(lines.end, begin, first.in.height);
  return {input + begin * first.input.line_step, input + end * first.input.line_step};
}

}  // namespace

void announce_weights(Builder& builder, Chain& chain) {
  for (Link& link : chain.links) {
    const Layer& layer = *link.layer;
    if (layer.first_weights.next == nullptr) continue;
    if (builder.next_weights)
      *builder.next_weights = {layer.first_weights, chain.divides_layers && layer.splits_channels};
    link.next_weights = builder.next_weights = std::make_shared<NextWeights>();
  }
}

std::vector<ByteSpan> take_tables(Chain& chain) {
  Tables all;
  all.add(&chain);
  all.add_arrays(chain.links);
  for (Link& link : chain.links) {
    if (link.next_weights) all.add(link.next_weights.get());
    const Tables own = std::exchange(link.layer->tables, {});
    all.regions.insert(all.regions.end(), own.regions.begin(), own.regions.end());
  }
  return all.regions;
}

kernels::Upcoming weights_after(const Link& link, Index part, Index parts) {
  if (!link.next_weights) return {};
  const auto [memory, are_divided] = *link.next_weights;
  if (!are_divided || parts == 1) return memory;
  const Range share = part_of(memory.end - memory.next, part, parts, kCacheLine);
  return {memory.next + share.begin, memory.next + share.end};
}

kernels::Upcoming input_after(const Chain& chain, const std::byte* input, Range lines) {
  // A layer by itself reads at an even pace, which the processor foresees.
  if (chain.links.size() == 1 || lines.size() == 0) return {};
  const Range read = chain.first().input_lines(lines);
  return input_lines(chain, input, {read.end, read.end + read.size()});
}

kernels::Upcoming output_of(const Chain& chain, const std::byte* output, Range band) {
  const Index line_step = chain.last().output.line_step;
  if (chain.last().out.height * line_step < kLargeImageBytes) return {};
  return {output + band.begin * line_step, output + band.end * line_step};
}

void fetch_borders(const Chain& chain, const std::byte* input, const std::byte* output, Range lines, bool top,
                   bool bottom) {
  if (!top && !bottom) return;
  Range read = lines;
  for (auto link = chain.links.rbegin(); link != chain.links.rend(); ++link) read = link->layer->input_lines(read);
  const Layer& last = chain.last();
  const auto fetch = [&](Range beyond, Index border) {
    const auto [from, end] = input_lines(chain, input, beyond);
    fetch_for_reading(from, std::min<Index>(end - from, kMostBorderBytes));
    fetch_for_writing(output + border * last.output.line_step, std::min(last.output.line_step, kMostBorderBytes));
  };
  const Index height = chain.first().in.height;
  if (top) fetch({read.begin, ceil_div(lines.begin * height, last.out.height)}, lines.begin);
  if (bottom) fetch({lines.end * height / last.out.height, read.end}, lines.end - 1);
}

}  // namespace slipstream::cpu
