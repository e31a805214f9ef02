#include "backends/cpu/strided_copy.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/tasks.h"
#include "base/buffer.h"

namespace slipstream::cpu {
namespace {

constexpr size_t kMostAxes = 2 * kMaxRank;

// In the target's order, without axes of extent 1, and with neighbours that step evenly joined.
std::vector<CopyAxis> merged(std::vector<CopyAxis> axes, Index element_bytes) {
  std::erase_if(axes, [](const CopyAxis& axis) { return axis.extent == 1; });
  std::sort(axes.begin(), axes.end(), [](const CopyAxis& a, const CopyAxis& b) { return a.to_stride > b.to_stride; });
  std::vector<CopyAxis> result;
  for (CopyAxis axis : axes) {
    axis.from_stride *= element_bytes;
    axis.to_stride *= element_bytes;
    if (!result.empty() && result.back().from_stride == axis.extent * axis.from_stride &&
        result.back().to_stride == axis.extent * axis.to_stride) {
      axis.extent *= result.back().extent;
      result.pop_back();
    }
    result.push_back(axis);
  }
  return result;
}

// A call costs more than a few units do, as in a pixel shuffle. A long axis then becomes the block's rows.
bool lengthen_small_block(std::vector<CopyAxis>& axes, Index unit) {
  constexpr Index kLongAxis = 16, kSmallBlockBytes = 64;
  const auto rows = axes.rbegin() + 1;
  if (rows->extent >= kLongAxis || axes.back().extent >= kLongAxis ||
      rows->extent * axes.back().extent * unit >= kSmallBlockBytes)
    return false;
  const auto found = std::find_if(rows, axes.rend(), [](const CopyAxis& axis) { return axis.extent >= kLongAxis; });
  if (found == axes.rend()) return false;
  std::rotate(rows, found, found + 1);
  return true;
}

}  // namespace

std::vector<CopyAxis> copy_axes(const Dims& extents, const Dims& from_strides, const Dims& to_strides) {
  std::vector<CopyAxis> axes(extents.size());
  for (int axis = 0; axis < extents.size(); ++axis) axes[axis] = {extents[axis], from_strides[axis], to_strides[axis]};
  return axes;
}

StridedCopy::StridedCopy(const kernels::MovementKernels& kernels, std::vector<CopyAxis> axes, Index element_bytes)
    : axes_(merged(std::move(axes), element_bytes)), kernel_(kernels.copy), bytes_(element_bytes) {
  for (const CopyAxis& axis : axes_) bytes_ *= axis.extent;
  Index unit = element_bytes;
  if (!axes_.empty() && axes_.back().from_stride == unit && axes_.back().to_stride == unit) {
    unit *= axes_.back().extent;
    axes_.pop_back();
  }
  while (axes_.size() < 2) axes_.insert(axes_.begin(), {1, 0, 0});

  if (axes_.back().to_stride == unit && (unit == 1 || unit == 2 || unit == 4 || unit == 8)) {
    const auto last = axes_.end() - 1;
    const auto along =
        std::find_if(axes_.begin(), last, [&](const CopyAxis& axis) { return axis.from_stride == unit; });
    if (last->from_stride == 0) {
      kernel_ = kernels.fill;
    } else if (along != last && unit != 8) {
      std::rotate(along, along + 1, last);
      kernel_ = kernels.transpose;
    }
  }
  if (lengthen_small_block(axes_, unit)) kernel_ = kernels.copy;
  is_vectorized_ = kernel_ != kernels.copy;
  const CopyAxis &rows = axes_[axes_.size() - 2], &columns = axes_.back();
  block_ = {rows.extent,    columns.extent,   unit, rows.from_stride, columns.from_stride,
            rows.to_stride, columns.to_stride};
}

Index StridedCopy::cycles() const { return is_vectorized_ ? bytes_ / 8 : bytes_ / 24 + bytes_ / block_.bytes; }

void StridedCopy::run_loops(const CopyAxis* axis, const CopyAxis* end, const kernels::CopyBlock& block,
                            const std::byte* from, std::byte* to) const {
  if (axis == end) return kernel_(block, from, to);
  for (Index i = 0; i < axis->extent; ++i) {
    run_loops(axis + 1, end, block, from + i * axis->from_stride, to + i * axis->to_stride);
  }
}

void StridedCopy::run(const std::byte* from, std::byte* to, Index part, Index parts) const {
  if (is_contiguous()) {
    const Range range = part_of(bytes_, part, parts, kCacheLine);
    std::memcpy(to + range.begin, from + range.begin, range.size());
    return;
  }
  const size_t loops = axes_.size() - 2;
  if (parts == 1) return run_loops(axes_.data(), axes_.data() + loops, block_, from, to);

  // The outermost axis that gives fair shares is cut, or else the longest. A vector kernel's shares hold whole tiles.
  const auto step = [&](size_t axis) { return is_vectorized_ && axis >= loops ? Index{16} : Index{1}; };
  size_t cut = 0;
  for (size_t axis = 1; axis < axes_.size() && axes_[cut].extent < 2 * parts * step(cut); ++axis) {
    if (axes_[axis].extent / step(axis) > axes_[cut].extent / step(cut)) cut = axis;
  }
  const Range range = part_of(axes_[cut].extent, part, parts, step(cut));
  if (range.size() == 0) return;
  CopyAxis axes[kMostAxes];
  std::copy(axes_.begin(), axes_.end(), axes);
  axes[cut].extent = range.size();
  kernels::CopyBlock block = block_;
  block.rows = axes[loops].extent;
  block.columns = axes[loops + 1].extent;
  run_loops(axes, axes + loops, block, from + range.begin * axes[cut].from_stride,
            to + range.begin * axes[cut].to_stride);
}

}  // namespace slipstream::cpu
