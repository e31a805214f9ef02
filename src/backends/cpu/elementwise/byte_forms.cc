#include "backends/cpu/elementwise/byte_forms.h"

#include <algorithm>
#include <span>
#include <utility>

namespace slipstream::cpu {
namespace {

using kernels::Function;

struct Operand {
  kernels::Encoding encoding;
  Stream stream;

  bool holds_bytes() const { return size_of(encoding.storage) == 1 && !stream.repeated; }
  bool is_row() const { return holds_bytes() && stream.step == 0; }
  bool is_small() const { return is_row() || stream.repeated; }
};

struct Target {
  Index rows, columns;
  std::byte* out;
  Index step;
};

bool is_one_combination(const Expression& expression) {
  if (expression.instructions.size() != 1 || expression.inputs.size() != 2) return false;
  const Function function = expression.instructions.front().function;
  return function == Function::add || function == Function::sub || function == Function::mul ||
         function == Function::squared_difference;
}

// With three inputs, both operands of the product are among them, and so is one of the sum.
bool scales_and_shifts(const Expression& expression) {
  const std::vector<Expression::Instruction>& steps = expression.instructions;
  return steps.size() == 3 && expression.inputs.size() == 3 && steps[0].function == Function::mul &&
         steps[1].function == Function::requantize && steps[2].function == Function::add;
}

// Multiplying keeps the order of numbers, so an activation's bounds can follow it.
kernels::Bounds in_steps(const kernels::FunctionArguments& activation, float multiplier, kernels::Bounds bounds) {
  return {std::clamp(activation.min * multiplier, bounds.min, bounds.max),
          std::clamp(activation.max * multiplier, bounds.min, bounds.max)};
}

kernels::ByteResult result_of(const Expression& expression) {
  return {in_steps(expression.instructions.back().arguments, expression.multiplier, expression.bounds),
          expression.format.zero, expression.format.storage};
}

// How many rows can go as one run, beside as many copies of a row that serves for all.
Index rows_in_a_run(const Operand& image, const Target& target, Index room) {
  const bool is_dense =
      image.stream.step == target.columns * size_of(image.encoding.storage) && target.step == target.columns;
  return is_dense ? std::clamp<Index>(room / target.columns, 1, ceil_div(target.rows, 4)) : 1;
}

// Walks the image in runs, beside each of which lie the floats of the small operands, a slot apart in `scratch`. Calls
// `body(the image's run, count, the result's run)`.
void for_each_run(const Expression& expression, const Operand& image, std::span<const Operand> small,
                  const Target& target, float* scratch, auto body) {
  const Index run = rows_in_a_run(image, target, Expression::kBlock);
  for (Index column = 0; column < target.columns; column += Expression::kBlock) {
    const Index width = std::min(Expression::kBlock, target.columns - column);
    for (Index row = 0; row < target.rows; row += run) {
      const Index height = std::min(run, target.rows - row);
      for (Index i = 0; i < std::ssize(small); ++i) {
        const auto& [encoding, stream] = small[i];
        if (stream.step == 0 && row + (stream.repeated ? column : 0) > 0) continue;
        (stream.repeated ? expression.convert->decode_repeated : expression.convert->decode)(
            stream.data + (stream.repeated ? row * stream.step : column), stream.step, encoding, height, width,
            scratch + i * Expression::kSlotFloats);
      }
      body(image.stream.data + row * image.stream.step + column, height * width,
           target.out + row * target.step + column);
    }
  }
}

// Takes factors and perhaps offsets, whose scales lead to the steps of what they make.
void scale(const Expression& expression, const kernels::Scaling& how, const Operand& image,
           std::span<const Operand> small, const Target& target, float* scratch) {
  const float* offsets = small.size() > 1 ? scratch + Expression::kSlotFloats : nullptr;
  for_each_run(expression, image, small, target, scratch, [&](const std::byte* x, Index count, std::byte* y) {
    expression.byte_arithmetic->scale(how, x, scratch, offsets, count, y);
  });
}

kernels::Combination combination_of(const Expression& expression, kernels::Encoding first, kernels::Encoding second) {
  using enum kernels::Combination::Kind;
  const Function function = expression.instructions[0].function;
  return {first, second,
          function == Function::mul ? product : (function == Function::squared_difference ? squared_sum : sum),
          expression.multiplier, result_of(expression)};
}

void combine_with_repeated(const Expression& expression, const Operand& image, const Operand& repeated,
                           const Target& target, float* scratch) {
  const kernels::Combination how = combination_of(expression, {}, image.encoding);
  for_each_run(expression, image, {&repeated, 1}, target, scratch, [&](const std::byte* x, Index count, std::byte* y) {
    expression.byte_arithmetic->combine(how, scratch, x, count, y);
  });
}

void combine(const Expression& expression, const Operand& first, Operand second, const Target& target, float* scratch) {
  const kernels::Combination how = combination_of(expression, first.encoding, second.encoding);
  const Index run = second.is_row() ? rows_in_a_run(first, target, expression.scratch_bytes()) : 1;
  if (run > 1) {
    expression.convert->restore(second.stream.data, 0, Storage::u8, 0, run, target.columns, Storage::u8, scratch,
                                target.columns);
    second.stream.data = reinterpret_cast<std::byte*>(scratch);
  }
  for (Index row = 0; row < target.rows; row += run) {
    expression.byte_arithmetic->combine(
        how, first.stream.data + row * first.stream.step, second.stream.data + row * second.stream.step,
        std::min(run, target.rows - row) * target.columns, target.out + row * target.step);
  }
}

}  // namespace

bool has_byte_form(const Expression& expression) {
  return size_of(expression.format.storage) == 1 && (is_one_combination(expression) || scales_and_shifts(expression));
}

bool run_on_bytes(const Expression& expression, const Stream* streams, Index rows, Index columns, std::byte* out,
                  Index out_step, float* scratch) {
  if (!has_byte_form(expression)) return false;
  const Target target{rows, columns, out, out_step};
  const auto operand = [&](int slot) { return Operand{expression.inputs[slot].encoding, streams[slot]}; };
  const Expression::Instruction &start = expression.instructions.front(), &end = expression.instructions.back();
  Operand first = operand(start.a), second = operand(start.b);
  if (start.function == Function::sub || start.function == Function::squared_difference)
    second.encoding.scale = -second.encoding.scale;
  // A small operand goes second, and floats go first.
  if (!second.stream.repeated && (!second.holds_bytes() || first.is_small())) std::swap(first, second);
  const bool scales = start.function == Function::mul && first.holds_bytes() &&
                      (second.stream.repeated || (first.stream.step != 0 && second.is_row()));
  kernels::Scaling how{first.encoding.storage, first.encoding.zero, {}, 1, result_of(expression)};

  if (scales_and_shifts(expression)) {
    const Expression::Instruction& rounding = expression.instructions[1];
    Operand offsets = operand(end.a == rounding.result ? end.b : end.a);
    if (!scales || !offsets.is_small()) return false;
    const kernels::FunctionArguments& inner = rounding.arguments;
    how.inner = in_steps(start.arguments, inner.alpha, {inner.min, inner.max});
    how.gain = inner.beta * expression.multiplier;
    second.encoding.scale *= first.encoding.scale * inner.alpha;
    offsets.encoding.scale *= expression.multiplier;
    const Operand both[] = {second, offsets};
    scale(expression, how, first, both, target, scratch);
  } else if (scales) {
    second.encoding.scale *= first.encoding.scale * expression.multiplier;
    scale(expression, how, first, {&second, 1}, target, scratch);
  } else if (first.holds_bytes() && second.stream.repeated) {
    combine_with_repeated(expression, first, second, target, scratch);
  } else if (second.holds_bytes() &&
             (first.holds_bytes() || (first.encoding.storage == Storage::f32 && !first.stream.repeated))) {
    combine(expression, first, second, target, scratch);
  } else {
    return false;
  }
  return true;
}

}  // namespace slipstream::cpu
