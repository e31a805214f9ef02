// The one primitive behind every operator that only moves elements.
#pragma once

#include <vector>

#include "graph/dims.h"
#include "kernels/movement.h"

namespace slipstream::cpu {

// Strides are in elements. The source's may be zero or negative.
struct CopyAxis {
  Index extent, from_stride, to_stride;
};

std::vector<CopyAxis> copy_axes(const Dims& extents, const Dims& from_strides, const Dims& to_strides);

// A copy between two strided arrays, reduced to as few loops as will do around the kernel that suits it.
class StridedCopy {
 public:
  // No extent may be zero.
  StridedCopy(const kernels::MovementKernels& kernels, std::vector<CopyAxis> axes, Index element_bytes);

  Index bytes() const { return bytes_; }
  Index cycles() const;
  // Whether source and target are each one unbroken run.
  bool is_contiguous() const { return block_.bytes == bytes_; }

  // Does one of `parts` disjoint shares of the copy.
  void run(const std::byte* from, std::byte* to, Index part, Index parts) const;

 private:
  void run_loops(const CopyAxis* axis, const CopyAxis* end, const kernels::CopyBlock& block, const std::byte* from,
                 std::byte* to) const;

  std::vector<CopyAxis> axes_;  // In bytes, the outermost first. The last two are the block's rows and columns.
  kernels::CopyBlock block_;
  kernels::CopyKernel kernel_;
  Index bytes_;
  bool is_vectorized_ = false;
};

}  // namespace slipstream::cpu
