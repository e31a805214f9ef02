#pragma once

#include "graph/dims.h"
#include "graph/ops/recurrent.h"

namespace slipstream {

// Where the steps of a recurrent operator lie among the rows of its input and output.
class SequenceRows {
 public:
  // `shape` must have the rank that the layout needs.
  SequenceRows(const ops::Sequence& sequence, const Dims& shape)
      : sequence_(sequence),
        steps_(sequence.layout == ops::Sequence::one_step ? 1 : shape[is_time_major() ? 0 : 1]),
        batch_(shape[is_time_major() ? 1 : 0]) {}

  Index steps() const { return steps_; }
  Index batch() const { return batch_; }
  Index count() const { return steps_ * batch_; }

  // The row that one member of the batch meets at its `step`th step.
  Index row(Index step, Index member) const {
    const Index time = sequence_.reversed ? steps_ - 1 - step : step;
    return is_time_major() ? time * batch_ + member : member * steps_ + time;
  }

 private:
  bool is_time_major() const { return sequence_.layout == ops::Sequence::time_major; }

  ops::Sequence sequence_;
  Index steps_, batch_;
};

}  // namespace slipstream
