#include "backends/cpu/conv/chain.h"

#include <algorithm>
#include <numeric>

#include "backends/cpu/conv/chain_plan.h"
#include "backends/cpu/conv/image_bounds.h"
#include "backends/cpu/conv/layers.h"
#include "backends/cpu/conv/lookahead.h"
#include "base/cpu.h"
#include "base/error.h"

namespace slipstream::cpu {
namespace {

Plane dense_plane(Format format, Index width, Index channels) {
  const Index step = channels * size_of(format.storage);
  return {format, step, width * step};
}

Plane buffer_plane(const Layer& producer, const Layer& consumer) {
  const Demand& demand = consumer.demand;
  Index step = consumer.in.channels * size_of(demand.format.storage);
  if (demand.dynamic == Dynamic::per_row) {
    step =
        round_up(row_scale_offset(consumer.in.channels, demand.format.storage) + Index{sizeof(kernels::RowScale)}, 32);
  } else if (demand.keeps_lines && !demand.joins_pixels && step % 256 == 0 && step > 256 &&
             !producer.needs_dense_output) {
    step += kCacheLine;  // Or the pixels of a window would compete for a few sets of the cache.
  }
  return {demand.format, step, checked_multiply(demand.zeros.left + consumer.in.width + demand.zeros.right, step)};
}

// Puts a staging layer wherever a layer cannot get what it demands, and settles how each image lies in memory.
std::vector<Link> link_layers(const kernels::Table& kernels, std::vector<LayerPtr> layers, Format source,
                              const Destination& destination) {
  std::vector<Link> links;
  for (LayerPtr& layer : layers) {
    const Demand& demand = layer->demand;
    const Layer* before = links.empty() ? nullptr : links.back().layer.get();
    const Format offered = before == nullptr ? source : before->own_format;
    const bool fixed = before == nullptr || before->needs_own_format;
    if ((fixed && demand.format != offered) || demand.zeros != Margins{} || demand.dynamic != Dynamic::no ||
        (before == nullptr && (demand.overreads || demand.pixels_apart))) {
      links.push_back({make_staging_layer(kernels, layer->in, offered, demand)});
    }
    links.push_back({std::move(layer)});
  }
  const Extent out = links.back().layer->out;
  if (links.back().layer->needs_dense_output && destination.channels != out.channels) {
    links.push_back({make_staging_layer(kernels, out, destination.format, {destination.format})});
  }
  require(std::ssize(links) <= kMostLayers, "a chain of ", links.size(), " layers is too long");

  Layer& first = *links.front().layer;
  first.input = dense_plane(source, first.in.width, first.in.channels);
  for (size_t i = 1; i < links.size(); ++i) {
    Layer &producer = *links[i - 1].layer, &consumer = *links[i].layer;
    producer.output = consumer.input = buffer_plane(producer, consumer);
    if (consumer.demand.keeps_lines) consumer.splits_channels = producer.splits_channels;
  }
  links.back().layer->output = dense_plane(destination.format, out.width, destination.channels);
  for (Link& link : links) {
    link.keeps_lines |= link.layer->demand.keeps_lines;
    for (const Layer* side : link.layer->sides) {
      const auto buffer =
          std::find_if(links.begin(), links.end(), [&](const Link& each) { return each.layer.get() == side; }) + 1;
      buffer->keeps_lines = true;
      link.sides.push_back(static_cast<int>(buffer - links.begin()));
    }
    link.layer->prepare();
  }
  return links;
}

constexpr double kBarrierCycles = 4000, kWeightBytesPerCycle = 12;
constexpr Index kLeastTaskCycles = 40'000, kMostTasksPerThread = 8;

// A layer of few pixels waits for its weights, which arrive through each thread's own cache.
Index cycles_with_weights(const Layer& layer) {
  return std::max(layer.cycles, layer.weight_bytes / static_cast<Index>(kWeightBytesPerCycle));
}

// Each layer ends at a barrier, and leaves a whole image in the shared cache or, worse, with another core.
double cycles_layer_by_layer(const Chain& chain) {
  double total = 0;
  for (const Link& link : chain.links) {
    const Layer& layer = *link.layer;
    const auto parts = static_cast<double>(link.parts);
    const double weights =
        static_cast<double>(layer.weight_bytes) / kWeightBytesPerCycle / (layer.splits_channels ? parts : 1);
    const auto image_bytes = static_cast<double>(layer.out.height * layer.output.line_step);
    const bool passed_on = &layer != &chain.last();
    total += std::max(static_cast<double>(layer.cycles) / parts, weights) + (link.parts > 1 ? kBarrierCycles : 0);
    total += image_bytes * (layer.splits_channels ? 0.4 : (passed_on ? 0.12 : 0));
  }
  return total * static_cast<double>(chain.batch);
}

// Each thread reads all weights, and repeats the lines at the edges of its share in the layers before a window.
double cycles_by_lines(const Chain& chain, Index units, Index sharers, double overlap) {
  const double share = static_cast<double>(chain.batch * ceil_div(units, sharers)) / static_cast<double>(units);
  double total = kBarrierCycles, repeated = 0;
  for (auto link = chain.links.rbegin(); link != chain.links.rend(); ++link) {
    const Layer& layer = *link->layer;
    total += std::max(static_cast<double>(layer.cycles) * (share + repeated) + static_cast<double>(layer.band_cycles),
                      static_cast<double>(layer.weight_bytes) / kWeightBytesPerCycle);
    if (layer.demand.keeps_lines && chain.batch % sharers != 0) repeated = overlap * (sharers > 2 ? 1 : 0.5);
  }
  return total;
}

void choose_schedule(Chain& chain, int threads, double overlap) {
  const Index height = chain.last().out.height;
  Index cycles = 0, band = 1;
  for (const Link& link : chain.links) {
    const Layer& layer = *link.layer;
    cycles += cycles_with_weights(layer);
    band = std::max(band, ceil_div(layer.band_lines * height, layer.out.height));
    chain.line_multiple = std::lcm(chain.line_multiple, layer.line_multiple);
  }
  chain.band = round_up(std::min(band, height), chain.line_multiple);

  const Index units = chain.batch * ceil_div(height, chain.line_multiple);
  const Index helpers = task_count(threads, threads, chain.batch * cycles,
                                   chain.batch * chain.first().in.height * chain.first().input.line_step);
  // One band on one thread comes to the same either way, and this way no lines are worked out during a call.
  chain.divides_layers = chain.band >= height;
  if (helpers == 1) return;
  for (Link& link : chain.links)
    link.parts = std::min(helpers, task_count(threads, INT32_MAX, cycles_with_weights(*link.layer)));
  const Index sharers = std::min(helpers, units);
  chain.divides_layers = cycles_layer_by_layer(chain) < cycles_by_lines(chain, units, sharers, overlap);
  // A task that is taken from another thread starts afresh, so it must be taller than the overlap.
  const auto least_lines = std::max(chain.band, static_cast<Index>(2 * overlap * static_cast<double>(height)));
  const Index most_tasks = tasks_per_sharer(chain.batch * cycles, helpers, kLeastTaskCycles, kMostTasksPerThread);
  chain.tasks = sharers * std::clamp<Index>(chain.batch * height / (least_lines * sharers), 1, most_tasks);
  chain.resumes = chain.tasks > sharers;
}

// Each band costs every layer a call, and some tiles that are cut short. That shows with few channels, where there is
// room for more lines. A Zen 5 gains even where they spill into its second-level cache.
void lengthen_bands(Chain& chain) {
  const Index room = has_spare_adders() && !halves_wide_vectors() ? cache_sizes().level2 / 8 : cache_sizes().level1;
  double bytes = 1;
  for (const Link& link : chain.links)
    bytes += static_cast<double>(link.layer->out.height) * static_cast<double>(link.layer->output.line_step);
  const Index height = chain.last().out.height;
  const auto fitting =
      static_cast<Index>(std::min(1.0, static_cast<double>(room) / bytes) * static_cast<double>(height));
  const Index lines = std::min(fitting, ceil_div(chain.batch * height, chain.tasks));
  chain.band = std::max(chain.band, lines - lines % chain.line_multiple);
}

// Gives each buffer room for the most lines that a band can need.
void size_buffers(Chain& chain) {
  const Index height = chain.last().out.height;
  chain.links.back().all_lines = {0, height};
  for (size_t i = 1; i < chain.links.size(); ++i) {
    const Layer& layer = *chain.links[i].layer;
    chain.links[i - 1].all_lines = {-layer.demand.zeros.top, layer.in.height + layer.demand.zeros.bottom};
    if (chain.divides_layers) chain.links[i].lines = chain.links[i - 1].all_lines.size();
  }
  if (chain.divides_layers || chain.links.size() == 1) return;
  for (Index first = 0; first < height; first += chain.line_multiple) {
    Progress start = {};
    find_fresh_lines(chain, {first, std::min(height, first + chain.band)}, start.buffered_until, start.fresh);
    for (size_t i = 1; i < chain.links.size(); ++i) {
      chain.links[i].lines = std::max(chain.links[i].lines, start.fresh[i - 1].size());
    }
  }
}

// With a cache line to spare, for layers that read past a pixel.
Index buffer_bytes(const Link& link) {
  return round_up(checked_add(checked_multiply(link.lines, link.layer->input.line_step), kCacheLine), kCacheLine);
}

// Returns where the last buffer ends.
Index place_buffers(Chain& chain, Index offset) {
  // A buffer that keeps nothing from band to band is dead after its reader, so two places serve all such, and stay hot.
  const auto is_passing = [&](size_t i) { return i > 0 && !chain.divides_layers && !chain.links[i].keeps_lines; };
  std::vector<int> place(chain.links.size());
  Index passing_bytes[2] = {};
  for (size_t i = 1; i < chain.links.size(); ++i) {
    if (!is_passing(i)) continue;
    place[i] = is_passing(i - 1) ? 1 - place[i - 1] : 0;
    passing_bytes[place[i]] = std::max(passing_bytes[place[i]], buffer_bytes(chain.links[i]));
  }
  const Index passing[2] = {offset, checked_add(offset, passing_bytes[0])};
  offset = checked_add(passing[1], passing_bytes[1]);

  for (size_t i = 1; i < chain.links.size(); ++i) {
    Link& link = chain.links[i];
    const Layer& layer = *link.layer;
    link.offset = is_passing(i) ? passing[place[i]] : offset;
    link.origin = offset + layer.demand.zeros.left * layer.input.step + layer.demand.zeros.top * layer.input.line_step;
    if (!is_passing(i)) offset = checked_add(offset, buffer_bytes(link));
  }
  return offset;
}

}  // namespace

Index bytes_in_flight(const std::vector<LayerPtr>& layers) {
  const Index height = layers.back()->out.height;
  Index band = 1, bytes = 0;
  for (const LayerPtr& layer : layers) band = std::max(band, ceil_div(layer->band_lines * height, layer->out.height));
  for (const LayerPtr& layer : layers) {
    const Index lines = layer->input_lines({0, ceil_div(band * layer->out.height, height)}).size();
    bytes += 4 * lines * layer->in.width * layer->in.channels + layer->weight_bytes;
  }
  return bytes;
}

double overlap(const std::vector<LayerPtr>& layers) {
  double share = 0;
  for (size_t i = 1; i < layers.size(); ++i) {
    const Index shared_lines = layers[i]->input_lines({0, 1}).end - layers[i]->input_lines({1, 2}).begin;
    share += static_cast<double>(std::max<Index>(shared_lines, 0)) / static_cast<double>(layers[i]->in.height);
  }
  return share;
}

Step make_chain_step(Builder& builder, std::vector<LayerPtr> layers, Index batch, TensorId source,
                     const Destination& destination) {
  const double repeated = overlap(layers);
  // Estimates count on two vector operations in each cycle, but many cores start only one of 512 bits. Those for a few
  // pixels count the time that weights take to arrive.
  for (const LayerPtr& layer : layers) layer->cycles *= builder.kernels.lanes == 16 && layer->out.pixels() > 3 ? 2 : 1;
  auto chain = std::make_shared<Chain>(
      Chain{link_layers(builder.kernels, std::move(layers), format_of(builder.graph[source]), destination),
            builder.kernels.convert, batch, destination.first_channel * size_of(destination.format.storage)});
  choose_schedule(*chain, builder.threads, repeated);
  lengthen_bands(*chain);
  size_buffers(*chain);
  announce_weights(builder, *chain);
  if (destination.channels == chain->last().out.channels) offer_bounds(builder, destination.tensor, chain);

  Step step{.kernel = "", .tables = take_tables(*chain)};
  Index most_macs = 0, layer_scratch = 0;
  for (const Link& link : chain->links) {
    const Layer& layer = *link.layer;
    if (!layer.name.empty()) step.kernel += (step.kernel.empty() ? "" : " > ") + layer.name;
    if (layer.macs > most_macs) step.arithmetic = layer.arithmetic;
    most_macs = std::max(most_macs, layer.macs);
    step.macs += batch * layer.macs;
    step.weight_bytes += layer.weight_bytes;
    layer_scratch = std::max(layer_scratch, layer.scratch_bytes);
    if (layer.demand.dynamic == Dynamic::per_image) {
      chain->input_bounds = ask_for_bounds(builder, source, *chain);
      chain->bounds_parts = task_count(builder.threads, builder.threads, layer.in.pixels() * layer.in.channels / 4);
      chain->bounds_offset = batch * Index{sizeof(kernels::RowScale)};
      step.shared_scratch_bytes =
          round_up(chain->bounds_offset + chain->bounds_parts * Index{sizeof(kernels::Bounds)}, kCacheLine);
    }
  }
  if (chain->divides_layers) {
    step.shared_scratch_bytes = place_buffers(*chain, step.shared_scratch_bytes);
  } else {
    chain->scratch_offset = place_buffers(*chain, round_up(sizeof(Progress), kCacheLine));
  }
  step.thread_scratch_bytes = chain->scratch_offset + layer_scratch;
  step.run = [chain](const Frame& frame) { run_chain(*chain, frame); };
  return step;
}

}  // namespace slipstream::cpu
