#include "backends/cpu/conv/chain.h"

#include <algorithm>
#include <numeric>

#include "backends/cpu/conv/layers.h"
#include "base/error.h"

namespace slipstream::cpu {
namespace {

// A layer, and the buffer that holds its input unless it is the first.
struct Link {
  LayerPtr layer;
  Index lines = 0;  // That the buffer has room for.
  Index offset = 0;
  Index parts = 1;  // When threads divide the layer.
};

// How far one thread has come, so that it can go on into its next task without computing any line twice.
struct Progress {
  Index image;
  Index next_line;
  Index buffered_until[kMostLayers];
};

struct Chain {
  std::vector<Link> links;
  const kernels::ConvertKernels* convert;
  Index batch;
  Index out_offset;
  Index line_multiple = 1;
  Index band = 0;
  Index tasks = 1;
  bool divides_layers = false;
  Index bounds_parts = 0;    // For finding the range of a dynamically quantised image.
  Index bounds_offset = 0;   // In the shared scratch, after one scale per image.
  Index scratch_offset = 0;  // Of the layers' own scratch, in a thread's.

  const Layer& first() const { return *links.front().layer; }
  const Layer& last() const { return *links.back().layer; }
  std::byte* source(const Frame& frame, Index image) const {
    return frame.state<std::byte>(0) + image * first().in.height * first().input.line_step;
  }
  std::byte* destination(const Frame& frame, Index image) const {
    return frame.out() + out_offset + image * last().out.height * last().output.line_step;
  }
  kernels::RowScale scale(const Frame& frame, Index image) const {
    return bounds_parts > 0 ? reinterpret_cast<const kernels::RowScale*>(frame.shared_scratch)[image]
                            : kernels::RowScale{};
  }
};

// The lines of its input that the layer needs in memory: those of the image, and the zeros that it asked for.
Range lines_needed(const Layer& layer, Range lines) {
  const Range wanted = layer.input_lines(lines);
  const Index begin = std::max(wanted.begin, -layer.demand.zeros.top);
  return {begin, std::max(begin, std::min(wanted.end, layer.in.height + layer.demand.zeros.bottom))};
}

// The address of pixel (0, 0), when the buffer starts with line `first_line`.
std::byte* origin(const Link& link, std::byte* memory, Index first_line) {
  const Layer& layer = *link.layer;
  return memory + link.offset + (layer.demand.zeros.left * layer.input.step - first_line * layer.input.line_step);
}

// --- Running ---

void run_band(const Chain& chain, const Frame& frame, Progress& progress, std::byte* memory, Range band) {
  const Index count = std::ssize(chain.links), image = progress.image;
  Range fresh[kMostLayers];  // What each layer has to make.
  fresh[count - 1] = band;
  for (Index i = count - 1; i > 0; --i) {
    const Layer& layer = *chain.links[i].layer;
    Range& lines = fresh[i - 1] = fresh[i].size() > 0 ? lines_needed(layer, fresh[i]) : Range{};
    if (!layer.demand.keeps_lines || lines.size() == 0) continue;
    lines.begin = std::clamp(progress.buffered_until[i], lines.begin, lines.end);
    progress.buffered_until[i] = lines.end;
  }

  LayerCall call{frame,
                 chain.source(frame, image),
                 0,
                 nullptr,
                 image,
                 {},
                 0,
                 1,
                 memory + chain.scratch_offset,
                 chain.scale(frame, image)};
  for (Index i = 0; i + 1 < count; ++i) {
    const Link& next = chain.links[i + 1];
    const Index ring = next.layer->demand.keeps_lines && next.lines < next.layer->in.height ? next.lines : 0;
    const Index base = next.layer->demand.keeps_lines ? 0 : fresh[i].begin;
    for (Index y = fresh[i].begin; y < fresh[i].end; y = call.lines.end) {
      const Index first_line = ring > 0 ? y - y % ring : base;
      call.lines = {y, ring > 0 ? std::min(fresh[i].end, first_line + ring) : fresh[i].end};
      call.out = origin(next, memory, first_line);
      chain.links[i].layer->run(call);
    }
    call.in = origin(next, memory, base);
    call.in_ring = ring;
  }
  call.lines = band;
  call.out = chain.destination(frame, image);
  chain.last().run(call);
}

// Tasks count the lines of all images, in units of `line_multiple`.
void run_task(const Chain& chain, const Frame& frame, Index task, int thread) {
  std::byte* memory = frame.scratch(thread);
  Progress& progress = *reinterpret_cast<Progress*>(memory);
  const Index height = chain.last().out.height, multiple = chain.line_multiple;
  const Index padded = multiple == 1 ? height : round_up(height, multiple);
  const Range all = part_of(chain.batch * padded, task, chain.tasks, multiple);
  for (Index image = all.begin > 0 ? all.begin / padded : 0; image * padded < all.end; ++image) {
    const Range lines = {std::max<Index>(all.begin - image * padded, 0), std::min(all.end - image * padded, height)};
    if (progress.image != image || progress.next_line != lines.begin) {
      std::fill_n(progress.buffered_until, chain.links.size(), 0);
    }
    progress.image = image;
    progress.next_line = lines.end;
    const Index bands = lines.size() <= chain.band ? 1 : ceil_div(lines.size(), chain.band);
    for (Index band = 0; band < bands; ++band) {
      const Range part = part_of(lines.size(), band, bands, multiple);
      if (part.size() > 0) run_band(chain, frame, progress, memory, {lines.begin + part.begin, lines.begin + part.end});
    }
  }
}

void run_layer_by_layer(const Chain& chain, const Frame& frame, Index image) {
  std::byte* in = chain.source(frame, image);
  for (size_t i = 0; i < chain.links.size(); ++i) {
    const Link& link = chain.links[i];
    const Link* next = i + 1 < chain.links.size() ? &chain.links[i + 1] : nullptr;
    const Margins zeros = next != nullptr ? next->layer->demand.zeros : Margins{};
    const Range lines = {-zeros.top, link.layer->out.height + zeros.bottom};
    std::byte* out =
        next != nullptr ? origin(*next, frame.shared_scratch, lines.begin) : chain.destination(frame, image);
    frame.pool->parallel_for(link.parts, [&](Index part, int thread) {
      link.layer->run(
          {frame, in, 0, out, image, lines, part, link.parts, frame.scratch(thread), chain.scale(frame, image)});
    });
    in = out;
  }
}

void find_scales(const Chain& chain, const Frame& frame) {
  const Index count = chain.first().in.pixels() * chain.first().in.channels, parts = chain.bounds_parts;
  auto* bounds = reinterpret_cast<kernels::Bounds*>(frame.shared_scratch + chain.bounds_offset);
  for (Index image = 0; image < chain.batch; ++image) {
    const auto* values = reinterpret_cast<const float*>(chain.source(frame, image));
    frame.pool->parallel_for(parts, [&](Index part, int) {
      const Range range = part_of(count, part, parts, kCacheLine);
      bounds[part] = chain.convert->bounds_of(values + range.begin, range.size());
    });
    kernels::Bounds all = bounds[0];
    for (Index part = 1; part < parts; ++part)
      all = {std::min(all.min, bounds[part].min), std::max(all.max, bounds[part].max)};
    reinterpret_cast<kernels::RowScale*>(frame.shared_scratch)[image] =
        dynamic_scale(all, chain.links[1].layer->demand.asymmetric);
  }
}

void run(const Chain& chain, const Frame& frame) {
  if (chain.bounds_parts > 0) find_scales(chain, frame);
  if (chain.divides_layers) {
    for (Index image = 0; image < chain.batch; ++image) run_layer_by_layer(chain, frame, image);
    return;
  }
  for (int thread = 0; thread < (chain.tasks > 1 ? frame.pool->threads() : 1); ++thread)
    frame.scratch<Progress>(thread)->image = -1;
  frame.pool->parallel_for(chain.tasks, [&](Index task, int thread) { run_task(chain, frame, task, thread); });
}

// --- Planning ---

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
  } else if (demand.keeps_lines && step % 512 == 0 && !producer.needs_dense_output) {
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
        (before == nullptr && demand.overreads)) {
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
    links[i - 1].layer->output = links[i].layer->input = buffer_plane(*links[i - 1].layer, *links[i].layer);
  }
  links.back().layer->output = dense_plane(destination.format, out.width, destination.channels);
  for (const Link& link : links) link.layer->prepare();
  return links;
}

void choose_schedule(Chain& chain, int threads) {
  const Index height = chain.last().out.height;
  Index cycles = 0, band = 1;
  for (const Link& link : chain.links) {
    const Layer& layer = *link.layer;
    cycles += layer.cycles;
    band = std::max(band, ceil_div(layer.band_lines * height, layer.out.height));
    chain.line_multiple = std::lcm(chain.line_multiple, layer.line_multiple);
  }
  chain.band = round_up(std::min(band, height), chain.line_multiple);

  // A thread repeats the lines at the edge of its share, and reads all the weights, so its share must not be small.
  const Index units = chain.batch * ceil_div(height, chain.line_multiple);
  const Index least_lines =
      std::max({(chain.band + 1) / 2, chain.line_multiple, Index{chain.links.size() > 2 ? 6 : 3}});
  const Index shares = std::min(units, std::max(chain.batch, chain.batch * height / least_lines));
  const Index wanted = task_count(threads, INT32_MAX, chain.batch * cycles);
  chain.divides_layers = shares < std::min<Index>(wanted, threads);
  if (chain.divides_layers) {
    for (Link& link : chain.links)
      link.parts = std::min<Index>(threads, task_count(threads, INT32_MAX, link.layer->cycles));
  } else {
    const Index helpers = std::min<Index>(wanted, threads);
    chain.tasks = helpers * std::clamp<Index>(chain.batch * height / (2 * least_lines * helpers), 1, wanted / helpers);
  }
}

// Sizes each buffer for the most lines that a band can need, and returns where the last ends.
Index place_buffers(Chain& chain, Index offset) {
  const Index height = chain.last().out.height;
  for (Index first = 0; first < height && !chain.divides_layers; first += chain.line_multiple) {
    Range lines = {first, std::min(height, first + chain.band)};
    for (size_t i = chain.links.size() - 1; i > 0 && lines.size() > 0; --i) {
      Link& link = chain.links[i];
      lines = lines_needed(*link.layer, lines);
      link.lines = std::max(link.lines, lines.size());
      lines = {std::max<Index>(lines.begin, 0), std::min(lines.end, link.layer->in.height)};
    }
  }
  for (size_t i = 1; i < chain.links.size(); ++i) {
    Link& link = chain.links[i];
    const Layer& layer = *link.layer;
    if (chain.divides_layers) link.lines = layer.demand.zeros.top + layer.in.height + layer.demand.zeros.bottom;
    link.offset = offset;
    offset =
        round_up(checked_add(offset, checked_multiply(link.lines, layer.input.line_step)), kCacheLine) + kCacheLine;
  }
  return offset;
}

}  // namespace

Step make_chain_step(const Builder& builder, std::vector<LayerPtr> layers, Index batch, Format source,
                     const Destination& destination) {
  auto chain = std::make_shared<Chain>(Chain{link_layers(builder.kernels, std::move(layers), source, destination),
                                             builder.kernels.convert, batch,
                                             destination.first_channel * size_of(destination.format.storage)});
  choose_schedule(*chain, builder.threads);

  Step step;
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
  step.run = [chain](const Frame& frame) { run(*chain, frame); };
  return step;
}

}  // namespace slipstream::cpu
