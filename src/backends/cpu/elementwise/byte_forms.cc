#include "backends/cpu/elementwise/byte_forms.h"

#include <algorithm>
#include <utility>

namespace slipstream::cpu {
namespace {

using kernels::Function;

struct Operand {
  kernels::Encoding encoding;
  Stream stream;

  bool holds_bytes() const { return size_of(encoding.storage) == 1 && !stream.repeated; }
  bool is_row() const { return holds_bytes() && stream.step == 0; }
};

struct Target {
  Index rows, columns;
  std::byte* out;
  Index step;
};

bool is_combination(Function function) {
  return function == Function::add || function == Function::sub || function == Function::mul ||
         function == Function::squared_difference || function == Function::prelu;
}

kernels::Combination::Kind kind_of(Function function) {
  using enum kernels::Combination::Kind;
  if (function == Function::prelu) return prelu;
  return function == Function::mul ? product : (function == Function::squared_difference ? squared_sum : sum);
}

bool subtracts(Function function) { return function == Function::sub || function == Function::squared_difference; }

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

// The expression's stages, for the input in slot `image`. Lists the other operand of each in `operands`.
kernels::Pipeline pipeline_of(const Expression& expression, const Stream* streams, int image, float* scratch,
                              Operand* operands) {
  const kernels::Encoding& encoding = expression.inputs[image].encoding;
  const std::vector<Expression::Instruction>& program = expression.instructions;
  kernels::Pipeline how{encoding.storage, encoding.zero, result_of(expression), 0, {}};
  int value = image;
  float step = encoding.scale;
  for (size_t i = 0; i < program.size(); i += 2) {
    const Expression::Instruction& node = program[i];
    const kernels::FunctionArguments rounding =
        i + 1 < program.size() ? program[i + 1].arguments : kernels::FunctionArguments{expression.multiplier};
    const int other = node.a == value ? node.b : node.a;
    Operand& operand = operands[how.count] = {expression.inputs[other].encoding, streams[other]};
    if (subtracts(node.function)) (node.a == value ? operand.encoding.scale : step) *= -1;
    how.stages[how.count] = {kind_of(node.function), step, rounding.alpha,
                             in_steps(node.arguments, rounding.alpha, {rounding.min, rounding.max}),
                             scratch + how.count * Expression::kSlotFloats};
    ++how.count;
    step = rounding.beta;
    if (i + 1 < program.size()) value = program[i + 1].result;
  }
  return how;
}

// Walks the image in runs, beside each of which lie the floats of the other operands, a slot apart in `scratch`.
void pass_through_stages(const Expression& expression, const Stream* streams, int slot, const Target& target,
                         float* scratch) {
  Operand operands[kernels::Pipeline::kMostStages];
  const kernels::Pipeline how = pipeline_of(expression, streams, slot, scratch, operands);
  const Operand image = {expression.inputs[slot].encoding, streams[slot]};
  const Index run = rows_in_a_run(image, target, Expression::kBlock);
  for (Index column = 0; column < target.columns; column += Expression::kBlock) {
    const Index width = std::min(Expression::kBlock, target.columns - column);
    for (Index row = 0; row < target.rows; row += run) {
      const Index height = std::min(run, target.rows - row);
      for (Index i = 0; i < how.count; ++i) {
        const auto& [encoding, stream] = operands[i];
        if (stream.step == 0 && row + (stream.repeated ? column : 0) > 0) continue;
        (stream.repeated ? expression.convert->decode_repeated : expression.convert->decode)(
            stream.data + row * stream.step + (stream.repeated ? 0 : column * size_of(encoding.storage)), stream.step,
            encoding, height, width, scratch + i * Expression::kSlotFloats);
      }
      expression.byte_arithmetic->pass_through(how, image.stream.data + row * image.stream.step + column,
                                               height * width, target.out + row * target.step + column);
    }
  }
}

void combine(const Expression& expression, const Operand& first, Operand second, const Target& target, float* scratch) {
  const kernels::Combination how = {first.encoding, second.encoding, kind_of(expression.instructions[0].function),
                                    expression.multiplier, result_of(expression)};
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

// A minimum or a maximum whose operands are both stored as its result is needs no arithmetic.
bool pick_bytes(const Expression& expression, const Stream* streams, const Target& target) {
  constexpr Index kShortRow = 32;
  if (expression.instructions.size() != 1 || target.columns < kShortRow) return false;
  const Expression::Instruction& only = expression.instructions[0];
  const auto is_like_result = [&](int slot) {
    const kernels::Encoding& encoding = expression.inputs[slot].encoding;
    return !streams[slot].repeated && Format{encoding.storage, encoding.zero} == expression.format &&
           1 / encoding.scale == expression.multiplier;
  };
  if ((only.function != Function::min && only.function != Function::max) || !is_like_result(only.a) ||
      !is_like_result(only.b))
    return false;
  const Stream &first = streams[only.a], &second = streams[only.b];
  for (Index row = 0; row < target.rows; ++row) {
    expression.byte_arithmetic->pick(only.function == Function::max, expression.format.storage,
                                     first.data + row * first.step, second.data + row * second.step, target.columns,
                                     target.out + row * target.step);
  }
  return true;
}

}  // namespace

bool has_byte_form(const Expression& expression) {
  const std::vector<Expression::Instruction>& program = expression.instructions;
  const Index stages = ceil_div(std::ssize(program), 2), inputs = std::ssize(expression.inputs);
  if (size_of(expression.format.storage) != 1 || program.size() % 2 == 0) return false;
  if (stages > kernels::Pipeline::kMostStages || stages >= inputs) return false;
  // Each node is rounded, and meets an input next.
  for (size_t i = 0; i < program.size(); i += 2) {
    const auto [low, high] = std::minmax(program[i].a, program[i].b);
    if (!is_combination(program[i].function) || low >= inputs) return false;
    if (i == 0) continue;
    const Expression::Instruction& rounding = program[i - 1];
    if (rounding.function != Function::requantize || rounding.a != program[i - 2].result || high != rounding.result)
      return false;
    if (program[i].function == Function::prelu && program[i].a != high) return false;
  }
  return true;
}

bool run_on_bytes(const Expression& expression, const Stream* streams, Index rows, Index columns, std::byte* out,
                  Index out_step, float* scratch) {
  const Target target{rows, columns, out, out_step};
  if (!has_byte_form(expression)) return pick_bytes(expression, streams, target);
  const Expression::Instruction& start = expression.instructions.front();
  Operand first = {expression.inputs[start.a].encoding, streams[start.a]};
  Operand second = {expression.inputs[start.b].encoding, streams[start.b]};
  if (subtracts(start.function)) second.encoding.scale = -second.encoding.scale;
  // A row or a column goes second, and floats go first.
  const bool swaps = !second.stream.repeated && (!second.holds_bytes() || first.is_row() || first.stream.repeated);
  const bool is_prelu = start.function == Function::prelu;
  if (is_prelu && (swaps || !first.holds_bytes())) return false;
  if (swaps) std::swap(first, second);
  const bool scales_by_row = start.function == Function::mul && first.stream.step != 0 && second.is_row();
  if (first.holds_bytes() &&
      (expression.instructions.size() > 1 || second.stream.repeated || scales_by_row || is_prelu)) {
    pass_through_stages(expression, streams, swaps ? start.b : start.a, target, scratch);
    return true;
  }
  const bool holds_floats = first.encoding.storage == Storage::f32 && !first.stream.repeated;
  if (expression.instructions.size() > 1 || !second.holds_bytes() || !(first.holds_bytes() || holds_floats))
    return false;
  combine(expression, first, second, target, scratch);
  return true;
}

}  // namespace slipstream::cpu
