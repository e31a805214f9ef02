#include "backends/cpu/recurrent/recurrence.h"

#include <cstring>

#include "base/error.h"
#include "kernels/recurrent.h"

namespace slipstream::cpu {
namespace {

// Enough to pay for a trip through the input's weights, and few enough for the sums to stay in the cache.
constexpr Index kRowsAtOnce = 48;

class Loop {
 public:
  Loop(const Builder& builder, Recurrence recurrence)
      : r_(std::move(recurrence)),
        kernels_(*builder.kernels.recurrent),
        batch_(r_.rows.batch()),
        steps_at_once_(std::min(r_.rows.steps(), ceil_div(kRowsAtOnce, batch_))),
        update_tasks_(task_count(builder.threads, batch_, batch_ * r_.state_weights.columns() * 2)) {
    input_ = reserve(r_.input_weights, steps_at_once_ * batch_);
    state_ = reserve(r_.state_weights, batch_);
    if (r_.extra_weights) extra_ = reserve(*r_.extra_weights, steps_at_once_ * batch_);
    if (r_.projection) {
      projection_ = reserve(*r_.projection, batch_);
      hidden_ = reserve(batch_ * r_.projection->source_bytes());
    }
  }

  Index scratch_bytes() const { return scratch_bytes_; }

  void operator()(const Frame& frame) const {
    for (Index first = 0; first < r_.rows.steps(); first += steps_at_once_) {
      const Range steps = {first, std::min(r_.rows.steps(), first + steps_at_once_)};
      multiply_input(frame, Recurrence::input, r_.input_weights, input_, steps);
      if (r_.extra_weights) add_extra_input(frame, *r_.extra_weights, steps);
      for (Index step = steps.begin; step < steps.end; ++step) advance(frame, step, (step - first) * batch_);
    }
  }

 private:
  // Where a matrix's rows are in the shared scratch.
  struct Room {
    Index staged = 0, sums = 0;
  };

  Index reserve(Index bytes) {
    const Index offset = scratch_bytes_;
    scratch_bytes_ = round_up(checked_add(offset, bytes), kCacheLine);
    return offset;
  }
  Room reserve(const GateMatrix& matrix, Index rows) {
    return {reserve(checked_multiply(rows, matrix.staged_bytes())),
            reserve(checked_multiply(rows, matrix.sums_bytes()))};
  }

  static std::byte* sums(const Frame& frame, const GateMatrix& matrix, Room room, Index row) {
    return frame.shared_scratch + room.sums + row * matrix.sums_bytes();
  }

  template <class RowNumber>
  static void multiply(const Frame& frame, const GateMatrix& matrix, Room room, const std::byte* source, Index count,
                       const RowNumber& row_number) {
    std::byte* staged = frame.shared_scratch + room.staged;
    for (Index i = 0; i < count; ++i) {
      matrix.stage(source + row_number(i) * matrix.source_bytes(), staged + i * matrix.staged_bytes());
    }
    matrix.multiply(staged, count, sums(frame, matrix, room, 0), *frame.pool);
  }

  void multiply_input(const Frame& frame, size_t operand, const GateMatrix& matrix, Room room, Range steps) const {
    multiply(frame, matrix, room, frame.in(operand), steps.size() * batch_,
             [&](Index i) { return r_.rows.row(steps.begin + i / batch_, i % batch_); });
  }

  void add_extra_input(const Frame& frame, const GateMatrix& weights, Range steps) const {
    multiply_input(frame, Recurrence::extra_input, weights, extra_, steps);
    for (Index row = 0; row < steps.size() * batch_; ++row) {
      auto* total = reinterpret_cast<float*>(sums(frame, r_.input_weights, input_, row));
      kernels_.rnn({}, total, reinterpret_cast<float*>(sums(frame, weights, extra_, row)), weights.columns(), total);
    }
  }

  // `first_row` is that of this step among the input's sums.
  void advance(const Frame& frame, Index step, Index first_row) const {
    std::byte* const state = frame.state<std::byte>(Recurrence::state);
    const Index state_bytes = r_.state_weights.source_bytes();
    std::byte* const results = r_.projection ? frame.shared_scratch + hidden_ : state;
    const Index result_bytes = r_.projection ? r_.projection->source_bytes() : state_bytes;
    const auto in_order = [](Index member) { return member; };

    multiply(frame, r_.state_weights, state_, state, batch_, in_order);
    frame.pool->parallel_for(update_tasks_, [&](Index task, int /*thread*/) {
      const Range members = part_of(batch_, task, update_tasks_);
      for (Index member = members.begin; member < members.end; ++member) {
        r_.update(frame, member, sums(frame, r_.input_weights, input_, first_row + member),
                  sums(frame, r_.state_weights, state_, member), results + member * result_bytes);
      }
    });
    if (r_.projection) multiply(frame, *r_.projection, projection_, results, batch_, in_order);
    for (Index member = 0; member < batch_; ++member) {
      if (r_.projection) r_.finish(sums(frame, *r_.projection, projection_, member), state + member * state_bytes);
      std::memcpy(frame.out() + r_.rows.row(step, member) * state_bytes, state + member * state_bytes, state_bytes);
    }
  }

  Recurrence r_;
  const kernels::RecurrentKernels& kernels_;
  Index batch_, steps_at_once_, update_tasks_;
  Index scratch_bytes_ = 0;
  Room input_, extra_, state_, projection_;
  Index hidden_ = 0;
};

}  // namespace

Step make_recurrent_step(const Builder& builder, std::string_view name, Recurrence recurrence) {
  const WeightKind kind = recurrence.input_weights.packed().kind;
  Step step{.kernel = text(name, ' ', name_of(kind)),
            .arithmetic = kind == WeightKind::f32 ? Arithmetic::f32 : Arithmetic::int8};
  const auto count = [&](const GateMatrix& matrix) {
    step.macs += recurrence.rows.count() * matrix.macs_per_row();
    step.weight_bytes += matrix.packed().bytes();
  };
  count(recurrence.input_weights);
  count(recurrence.state_weights);
  if (recurrence.extra_weights) count(*recurrence.extra_weights);
  if (recurrence.projection) count(*recurrence.projection);

  Loop loop(builder, std::move(recurrence));
  step.shared_scratch_bytes = loop.scratch_bytes();
  step.run = std::move(loop);
  return step;
}

}  // namespace slipstream::cpu
