#include "backends/opencl/copy.h"

#include <utility>

namespace slipstream::opencl {
namespace {

constexpr size_t kMostCopyAxes = 2 * kMaxRank;

// As few axes as will do, the innermost first, which is dense in the target.
std::vector<CopyAxis> merged_axes(std::vector<CopyAxis> axes) {
  std::vector<CopyAxis> merged = {{1, 1, {}, 1}};
  Index dense_stride = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (axis->to_stride == 0) axis->to_stride = dense_stride;
    dense_stride = axis->to_stride * axis->extent;
    if (axis->extent == 1 && axis->sources.empty()) continue;
    CopyAxis& inner = merged.back();
    const bool follows = inner.sources.empty() && axis->to_stride == inner.to_stride * inner.extent;
    if (follows && inner.extent == 1) {
      inner = std::move(*axis);
    } else if (follows && axis->sources.empty() && axis->from_stride == inner.from_stride * inner.extent) {
      inner.extent *= axis->extent;
    } else {
      merged.push_back(std::move(*axis));
    }
  }
  return merged;
}

}  // namespace

CopyAxis padded_axis(Index filled_from, Index extent, Index from_stride) {
  CopyAxis axis{extent, from_stride};
  for (Index place = 0; place < extent && filled_from < extent; ++place)
    axis.sources.push_back(place < filled_from ? place : kFilled);
  return axis;
}

std::vector<CopyAxis> strided_axes(const Dims& shape, const Dims& from_strides) {
  std::vector<CopyAxis> axes;
  axes.reserve(shape.size());
  for (int axis = 0; axis < shape.size(); ++axis) axes.push_back({shape[axis], from_strides[axis]});
  return axes;
}

void add_copy(Builder& builder, Copy copy) {
  const std::vector<CopyAxis> axes = merged_axes(std::move(copy.axes));
  const CopyAxis& inner = axes.front();
  std::vector<int32_t> extents, from_strides, to_strides, is_mapped, map_starts, maps;
  bool from_aligned =
      inner.extent % 4 == 0 && copy.from_first % 4 == 0 && inner.from_stride == 1 && inner.sources.empty();
  bool to_aligned = inner.extent % 4 == 0 && copy.to_first % 4 == 0;
  Index lines = 1;
  for (const CopyAxis& axis : axes) {
    extents.push_back(to_int32(axis.extent));
    from_strides.push_back(to_int32(axis.from_stride));
    to_strides.push_back(to_int32(axis.to_stride));
    is_mapped.push_back(axis.sources.empty() ? 0 : 1);
    map_starts.push_back(to_int32(std::ssize(maps)));
    for (const Index source : axis.sources)
      maps.push_back(source == kFilled ? -1 : to_int32(source * axis.from_stride));
    if (&axis == &inner) continue;
    lines *= axis.extent;
    from_aligned &= axis.from_stride % 4 == 0;
    to_aligned &= axis.to_stride % 4 == 0;
  }
  if (lines * inner.extent == 0) return;

  Launch launch = builder.launch("copy");
  Parameters& p = launch.parameters;
  p.shape("X_TYPE", copy.from.storage);
  p.shape("Y_TYPE", copy.to.storage);
  p.shape("X_ALIGNED", from_aligned);
  p.shape("Y_ALIGNED", to_aligned);
  p.shape("RANK", std::ssize(axes));
  p.shapes("IS_MAPPED", is_mapped, kMostCopyAxes);
  p.values("EXTENT", extents, kMostCopyAxes);
  p.values("X_STRIDE", from_strides, kMostCopyAxes);
  p.values("Y_STRIDE", to_strides, kMostCopyAxes);
  p.values("MAP", map_starts, kMostCopyAxes);
  p.value("LINES", lines);
  p.value("X_FIRST", copy.from_first);
  p.value("Y_FIRST", copy.to_first);
  p.real("FILL", copy.fill);
  launch.buffers = {copy.to.value, copy.from.value, maps.empty() ? kNoValue : builder.upload(maps)};
  launch.variants = linear_variants(lines * ceil_div(inner.extent, 4));
  builder.add(std::move(launch));
}

Operand rearranged(Builder& builder, Operand from, std::vector<CopyAxis> axes, Index from_first, float fill) {
  Index count = 1;
  for (const CopyAxis& axis : axes) count = checked_multiply(count, axis.extent);
  const Operand to = builder.temporary(from.storage, count);
  add_copy(builder, {from, to, std::move(axes), from_first, 0, fill});
  return to;
}

}  // namespace slipstream::opencl
