#include <algorithm>
#include <utility>

#include "backends/cpu/conv/chain_plan.h"
#include "backends/cpu/conv/image_bounds.h"
#include "backends/cpu/conv/layers.h"
#include "backends/cpu/conv/lookahead.h"
#include "base/leave_trail.h"

namespace slipstream::cpu {
namespace {

std::byte* source(const Chain& chain, const Frame& frame, Index image) {
  return frame.state<std::byte>(0) + image * chain.first().in.height * chain.first().input.line_step;
}

std::byte* destination(const Chain& chain, const Frame& frame, Index image) {
  return frame.out() + chain.out_offset + image * chain.last().out.height * chain.last().output.line_step;
}

kernels::RowScale image_scale(const Chain& chain, const Frame& frame, Index image) {
  return chain.bounds_parts > 0 ? reinterpret_cast<const kernels::RowScale*>(frame.shared_scratch)[image]
                                : kernels::RowScale{};
}

// The address of pixel (0, 0), when the buffer starts with line `first_line`.
std::byte* origin(const Link& link, std::byte* memory, Index first_line) {
  const Layer& layer = *link.layer;
  return memory + link.offset + (layer.demand.zeros.left * layer.input.step - first_line * layer.input.line_step);
}

void run_band(const Chain& chain, const Frame& frame, Progress& progress, std::byte* memory, Range band) {
  const Index count = std::ssize(chain.links), image = progress.image;
  Range* fresh = progress.fresh;
  find_fresh_lines(chain, band, progress.buffered_until, fresh);

  // Products fetch this band's output and then the next one's input, or in the last band the weights that follow.
  const bool is_last = band.end == progress.next_line;
  kernels::Upcoming upcoming = output_of(chain, destination(chain, frame, image), band);
  kernels::Upcoming then = is_last ? kernels::Upcoming{} : input_after(chain, source(chain, frame, image), fresh[0]);
  std::byte* sides[kMostSides];
  LayerCall call{
      frame, nullptr,  0, nullptr, image, {}, 0, 1, memory + chain.scratch_offset, image_scale(chain, frame, image),
      sides, &upcoming};
  // Where the buffer's lines are from `call.lines.begin` on. Ends the lines where a ring starts over.
  const auto locate = [&](Index buffer) {
    const Link& link = chain.links[buffer];
    if (!link.keeps_lines) return origin(link, memory, fresh[buffer - 1].begin);
    const Index first_line = call.lines.begin < link.lines ? 0 : call.lines.begin - call.lines.begin % link.lines;
    call.lines.end = std::min(call.lines.end, first_line + link.lines);
    return origin(link, memory, first_line);
  };
  for (Index i = 0; i < count; ++i) {
    const Link& link = chain.links[i];
    if (then.next != nullptr && (upcoming.next >= upcoming.end || i + 1 == count)) upcoming = std::exchange(then, {});
    if (is_last) upcoming = weights_after(link);
    const bool finds_lines = i > 0 && link.layer->demand.keeps_lines;
    call.in_ring = finds_lines && link.lines < link.layer->in.height ? link.lines : 0;
    for (call.lines = fresh[i]; call.lines.size() > 0; call.lines = {call.lines.end, fresh[i].end}) {
      call.in = i == 0 ? source(chain, frame, image) : (finds_lines ? origin(link, memory, 0) : locate(i));
      call.out = i + 1 == count ? destination(chain, frame, image) : locate(i + 1);
      for (size_t side = 0; side < link.sides.size(); ++side) sides[side] = locate(link.sides[side]);
      link.layer->run(call);
    }
  }
  if (chain.output_bounds) widen_bounds(chain, image, destination(chain, frame, image), chain.last().out.lines(band));
}

// Tasks count the lines of all images, in units of `line_multiple`.
void run_task(const Chain& chain, const Frame& frame, Index task, int thread) {
  leave_trail();
  std::byte* memory = frame.scratch(thread);
  Progress& progress = *reinterpret_cast<Progress*>(memory);
  const Index height = chain.last().out.height, multiple = chain.line_multiple;
  const Index padded = multiple == 1 ? height : round_up(height, multiple);
  const Range all = part_of(chain.batch * padded, task, chain.tasks, multiple);
  for (Index image = all.begin > 0 ? all.begin / padded : 0; image * padded < all.end; ++image) {
    const Range lines = {std::max<Index>(all.begin - image * padded, 0), std::min(all.end - image * padded, height)};
    const bool starts = !chain.resumes || progress.image != image || progress.next_line != lines.begin;
    if (starts) std::fill_n(progress.buffered_until, chain.links.size(), 0);
    if (chain.tasks > 1) {
      const bool ends_share = !chain.resumes || (task + 1) * frame.pool->threads() % chain.tasks == 0;
      fetch_borders(chain, source(chain, frame, image), destination(chain, frame, image), lines,
                    starts && lines.begin > 0, ends_share && lines.end < height);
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
  leave_trail();
  std::byte* const memory = frame.shared_scratch;
  std::byte* const result = image == 0 ? frame.out() + chain.out_offset : destination(chain, frame, image);
  std::byte* in = image == 0 ? frame.state<std::byte>(0) : source(chain, frame, image);
  const kernels::RowScale scale = image_scale(chain, frame, image);
  for (const Link *link = chain.links.data(), *last = &chain.links.back(); link <= last; ++link) {
    std::byte* const out = link == last ? result : memory + link[1].origin;
    std::byte* sides[kMostSides];
    for (size_t side = 0; side < link->sides.size(); ++side)
      sides[side] = memory + chain.links[link->sides[side]].origin;
    if (link->parts == 1) {
      kernels::Upcoming upcoming = weights_after(*link);
      link->layer->run(
          {frame, in, 0, out, image, link->all_lines, 0, 1, frame.thread_scratch, scale, sides, &upcoming});
    } else {
      frame.pool->parallel_for(link->parts, [=, &chain, &frame, &sides](Index part, int thread) {
        kernels::Upcoming upcoming = weights_after(*link, part, link->parts);
        link->layer->run({frame, in, 0, out, image, link->all_lines, part, link->parts, frame.scratch(thread), scale,
                          sides, &upcoming});
        if (link == last && chain.output_bounds)
          widen_bounds(chain, image, out, link->layer->patch_of(part, link->parts).value());
      });
    }
    in = out;
  }
  if (chain.output_bounds && chain.links.back().parts == 1)
    widen_bounds(chain, image, result, chain.last().out.lines(chain.links.back().all_lines));
}

void find_scales(const Chain& chain, const Frame& frame) {
  for (Index image = 0; image < chain.batch; ++image) {
    reinterpret_cast<kernels::RowScale*>(frame.shared_scratch)[image] = dynamic_scale(
        find_input_bounds(chain, frame, image, source(chain, frame, image)), chain.links[1].layer->demand.asymmetric);
  }
}

Range hull(Range a, Range b) {
  if (a.size() == 0 || b.size() == 0) return a.size() == 0 ? b : a;
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

// The lines of its input that the layer needs in memory: those of the image, and the zeros that it asked for.
Range lines_needed(const Layer& layer, Range lines) {
  if (lines.size() == 0) return {};
  const Range wanted = layer.input_lines(lines);
  const Index begin = std::max(wanted.begin, -layer.demand.zeros.top);
  return {begin, std::max(begin, std::min(wanted.end, layer.in.height + layer.demand.zeros.bottom))};
}

}  // namespace

void find_fresh_lines(const Chain& chain, Range band, Index* buffered_until, Range* fresh) {
  leave_trail();
  const Index count = std::ssize(chain.links);
  std::fill_n(fresh, count - 1, Range{});
  fresh[count - 1] = band;
  for (Index i = count - 1; i > 0; --i) {
    const Link& link = chain.links[i];
    for (const int side : link.sides) fresh[side - 1] = hull(fresh[side - 1], fresh[i]);
    Range& lines = fresh[i - 1] = hull(fresh[i - 1], lines_needed(*link.layer, fresh[i]));
    if (!link.keeps_lines || lines.size() == 0) continue;
    lines.begin = std::clamp(buffered_until[i], lines.begin, lines.end);
    buffered_until[i] = std::max(buffered_until[i], lines.end);
  }
}

void run_chain(const Chain& chain, const Frame& frame) {
  leave_trail();
  if (chain.bounds_parts > 0) find_scales(chain, frame);
  if (chain.output_bounds) clear_bounds(chain);
  if (chain.divides_layers) {
    for (Index image = 0; image < chain.batch; ++image) run_layer_by_layer(chain, frame, image);
    return;
  }
  for (int thread = 0; thread < (chain.resumes ? frame.pool->threads() : 0); ++thread)
    frame.scratch<Progress>(thread)->image = -1;
  frame.pool->parallel_for(chain.tasks, [&](Index task, int thread) { run_task(chain, frame, task, thread); });
}

}  // namespace slipstream::cpu
