// Byte weights with a zero point take a sum of each row's activations, which is much of a narrow or shallow product.
// Trained weights lie close to their zero point, so they are packed less that, and the few that then exceed a byte
// keep their excess in steps of their own (kernels::Outlier).
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/gemm.h"

namespace slipstream::cpu {

// It can be moved but not copied, since it points into itself.
class Outliers {
 public:
  Outliers() = default;
  Outliers(Outliers&&) = default;
  Outliers& operator=(Outliers&&) = default;

  // For a matrix whose rows of activations come in segments of that many steps.
  Outliers(Index columns, Index steps, Index segment_steps, Index lanes);

  // Takes the columns in order, and leaves their signed bytes less `zero`. Returns false if the outliers have become
  // so many that sums of rows are quicker.
  bool centre(Index column, std::span<int8_t> weights, int zero);

  // As in GemmCall.
  const kernels::Outlier* const* lists() const { return steps_.empty() ? nullptr : lists_.data(); }

 private:
  kernels::Outlier* step_for(Index column, Index step);

  Index columns_ = 0, segment_steps_ = 0, lanes_ = 0, most_steps_ = 0;
  std::vector<kernels::Outlier> steps_;
  std::vector<kernels::Outlier*> lists_;
};

}  // namespace slipstream::cpu
