#include "backends/cpu/conv/image_bounds.h"

#include <algorithm>
#include <functional>

namespace slipstream::cpu {
namespace {

void replace_if(std::atomic<float>& extreme, float value, auto is_beyond) {
  float seen = extreme.load(std::memory_order_relaxed);
  while (is_beyond(value, seen) && !extreme.compare_exchange_weak(seen, value, std::memory_order_relaxed)) {
  }
}

Index value_count(const Extent& extent) { return extent.pixels() * extent.channels; }

}  // namespace

void offer_bounds(Builder& builder, TensorId output, const std::shared_ptr<Chain>& chain) {
  const Index parts = chain->divides_layers ? chain->links.back().parts : 1;
  if (builder.graph[output].type == DType::f32 && (parts == 1 || chain->last().patch_of(0, parts)))
    builder.bounds_finders[output] = chain;
}

std::shared_ptr<const ImageBounds> ask_for_bounds(Builder& builder, TensorId input, const Chain& reader) {
  const auto found = builder.bounds_finders.find(input);
  if (found == builder.bounds_finders.end()) return nullptr;
  Chain& writer = *found->second;
  if (writer.batch != reader.batch || value_count(writer.last().out) != value_count(reader.first().in)) return nullptr;
  if (!writer.output_bounds) writer.output_bounds = std::make_shared<ImageBounds>(writer.batch);
  return writer.output_bounds;
}

void clear_bounds(const Chain& chain) {
  for (ImageBounds::Extremes& all : chain.output_bounds->images) {
    all.min.store(0, std::memory_order_relaxed);
    all.max.store(0, std::memory_order_relaxed);
  }
}

void widen_bounds(const Chain& chain, Index image, const std::byte* pixels, const ImagePatch& patch) {
  const auto [rows, columns, row_length] = patch;
  if (rows.size() == 0 || columns.size() == 0) return;
  const float* const first = reinterpret_cast<const float*>(pixels) + rows.begin * row_length + columns.begin;
  const kernels::Bounds own = columns.size() == row_length
                                  ? chain.convert->bounds_of(first, rows.size() * row_length)
                                  : chain.convert->bounds_of_rows(first, row_length, rows.size(), columns.size());
  ImageBounds::Extremes& all = chain.output_bounds->images[image];
  replace_if(all.min, own.min, std::less());
  replace_if(all.max, own.max, std::greater());
}

kernels::Bounds find_input_bounds(const Chain& chain, const Frame& frame, Index image, const std::byte* pixels) {
  if (chain.input_bounds) {
    const ImageBounds::Extremes& all = chain.input_bounds->images[image];
    return {all.min.load(std::memory_order_relaxed), all.max.load(std::memory_order_relaxed)};
  }
  const Index count = value_count(chain.first().in), parts = chain.bounds_parts;
  auto* bounds = reinterpret_cast<kernels::Bounds*>(frame.shared_scratch + chain.bounds_offset);
  frame.pool->parallel_for(parts, [&](Index part, int) {
    const Range range = part_of(count, part, parts, kCacheLine);
    bounds[part] = chain.convert->bounds_of(reinterpret_cast<const float*>(pixels) + range.begin, range.size());
  });
  kernels::Bounds all = bounds[0];
  for (Index part = 1; part < parts; ++part)
    all = {std::min(all.min, bounds[part].min), std::max(all.max, bounds[part].max)};
  return all;
}

}  // namespace slipstream::cpu
