#include "backends/cpu/conv/lookahead.h"

#include <algorithm>
#include <span>

#include "base/prefetch.h"

namespace slipstream::cpu {
namespace {

constexpr Index kLargeImageBytes = 1 << 20, kMostBorderBytes = 32 << 10;
// The processor foresees the rest of a long table. A short chain would notice the cost when all is in the cache.
constexpr Index kMostTableBytes = 1 << 10, kLeastCyclesToFetch = 6000;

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

void announce_tables(Builder& builder, Chain& chain) {
  Index cycles = 0;
  for (const Link& link : chain.links) cycles += link.layer->cycles;
  const std::shared_ptr<NextTables> wanted = builder.next_tables;
  chain.next_tables = builder.next_tables = cycles >= kLeastCyclesToFetch ? std::make_shared<NextTables>() : nullptr;
  NextTables* const fetcher = wanted ? wanted.get() : builder.next_tables.get();
  if (fetcher == nullptr) return;
  Tables all;
  all.add(&chain);
  all.add_arrays(chain.links);
  if (chain.next_tables) all.add(chain.next_tables.get());
  for (const Link& link : chain.links) {
    if (link.next_weights) all.add(link.next_weights.get());
    all.spans.insert(all.spans.end(), link.layer->tables.spans.begin(), link.layer->tables.spans.end());
  }
  for (const kernels::Upcoming& span : all.spans) {
    if (fetcher->count < std::ssize(fetcher->spans)) fetcher->spans[fetcher->count++] = span;
  }
}

void fetch_next_tables(const Chain& chain) {
  if (!chain.next_tables) return;
  for (const auto& [from, end] : std::span(chain.next_tables->spans, chain.next_tables->count))
    fetch_scattered(from, std::min<Index>(end - from, kMostTableBytes));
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
