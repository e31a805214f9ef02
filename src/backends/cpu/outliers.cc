#include "backends/cpu/outliers.h"

#include <algorithm>

namespace slipstream::cpu {

// An outlier costs a row one product. Its sum costs it one for each vector of steps, a few to fold the lanes, and a
// subtraction from each vector of columns.
Outliers::Outliers(Index columns, Index steps, Index segment_steps, Index lanes)
    : columns_(columns),
      segment_steps_(segment_steps),
      lanes_(lanes),
      most_steps_(steps / segment_steps * ceil_div(segment_steps, lanes) + 4 + columns / (2 * lanes)) {}

bool Outliers::centre(Index column, std::span<int8_t> weights, int zero) {
  int8_t lowest = 0, highest = 0;
  for (int8_t& weight : weights) {
    lowest = std::min(lowest, weight);
    highest = std::max(highest, weight);
    weight = static_cast<int8_t>(weight - zero);
  }
  if (lowest - zero >= INT8_MIN && highest - zero <= INT8_MAX) return true;

  for (Index i = 0; i < std::ssize(weights); ++i) {
    const int centred = static_cast<int8_t>(weights[i] + zero) - zero;
    const int kept = std::clamp<int>(centred, INT8_MIN, INT8_MAX), excess = centred - kept;
    if (excess == 0) continue;
    kernels::Outlier* const step = step_for(column, i / 4);
    if (step == nullptr || excess > INT8_MAX) return false;
    step->weights[column % lanes_ * 4 + i % 4] = static_cast<int8_t>(excess);
    weights[i] = static_cast<int8_t>(kept);
  }
  return true;
}

kernels::Outlier* Outliers::step_for(Index column, Index step) {
  steps_.reserve(most_steps_);  // So that none moves.
  lists_.resize(round_up(columns_, lanes_) / kernels::kOutlierColumns);
  kernels::Outlier*& list = lists_[(column - column % lanes_) / kernels::kOutlierColumns];
  const Index segment = step / segment_steps_, offset = 4 * (step % segment_steps_);
  for (kernels::Outlier* known = list; known != nullptr; known = known->next) {
    if (known->segment == segment && known->offset == offset) return known;
  }
  if (std::ssize(steps_) == most_steps_) return nullptr;
  return list = &steps_.emplace_back(kernels::Outlier{.segment = segment, .offset = offset, .next = list});
}

}  // namespace slipstream::cpu
