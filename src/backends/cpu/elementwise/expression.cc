#include "backends/cpu/elementwise/expression.h"

#include <algorithm>

#include "backends/cpu/elementwise/byte_forms.h"
#include "backends/cpu/elementwise/group.h"
#include "base/leave_trail.h"

namespace slipstream::cpu {
namespace {

constexpr int kMostSlots = kMostGroupInputs + 2 * kMostGroupNodes;

bool is_dense(const Expression::Input& input, const Stream& stream, Index columns) {
  return !stream.repeated && stream.step == columns * size_of(input.encoding.storage);
}

void look_up_rows(const Expression& expression, const Stream& in, Index rows, Index columns, std::byte* out,
                  Index out_step) {
  const uint8_t* table = expression.table.data();
  if (expression.table_only_adds) {
    expression.convert->restore(in.data, in.step, Storage::u8, table[0], rows, columns, Storage::u8, out, out_step);
    return;
  }
  for (Index row = 0; row < rows; ++row) {
    expression.look_up(reinterpret_cast<const uint8_t*>(in.data + row * in.step), table, columns,
                       reinterpret_cast<uint8_t*>(out + row * out_step));
  }
}

bool holds_reals(const kernels::Encoding& encoding) { return encoding.storage == Storage::f32 && encoding.scale == 1; }

bool writes_reals(const Expression& expression) {
  return expression.format.storage == Storage::f32 && !expression.rounds;
}

// One function of floats, of which one side is a single value in each row, needs that written out nowhere.
bool run_with_row_values(const Expression& expression, const Stream* streams, Index rows, Index columns, std::byte* out,
                         Index out_step) {
  constexpr Index kShortRow = 48;
  if (expression.with_row_values == nullptr || columns < kShortRow || !writes_reals(expression)) return false;
  const Expression::Instruction& only = expression.instructions[0];
  const bool value_is_first = streams[only.a].repeated;
  if (value_is_first == streams[only.b].repeated || !holds_reals(expression.inputs[only.a].encoding) ||
      !holds_reals(expression.inputs[only.b].encoding))
    return false;
  const Stream &whole = streams[value_is_first ? only.b : only.a], &values = streams[value_is_first ? only.a : only.b];
  expression.with_row_values({.rows = reinterpret_cast<const float*>(whole.data),
                              .values = reinterpret_cast<const float*>(values.data),
                              .row_step = whole.step / 4,
                              .value_step = values.step / 4,
                              .value_is_first = value_is_first,
                              .count = rows,
                              .columns = columns,
                              .out = reinterpret_cast<float*>(out),
                              .out_step = out_step / 4},
                             only.arguments);
  return true;
}

// One conversion, or one function of floats, leaves nothing between passes, and so needs no blocks.
bool run_in_one_pass(const Expression& expression, const Stream* streams, Index rows, Index columns, std::byte* out,
                     Index out_step) {
  bool reads_reals = true;
  for (size_t i = 0; i < expression.inputs.size(); ++i) {
    if (streams[i].repeated) return false;
    reads_reals = reads_reals && holds_reals(expression.inputs[i].encoding);
  }
  const bool computes = expression.instructions.size() == 1 && reads_reals && writes_reals(expression);
  if (!computes && !(expression.instructions.empty() && (reads_reals || writes_reals(expression)))) return false;
  const Format& format = expression.format;
  for (Index row = 0; row < rows; ++row, out += out_step) {
    const auto start = [&](int slot) { return streams[slot].data + row * streams[slot].step; };
    const auto reals = [&](int slot) { return reinterpret_cast<const float*>(start(slot)); };
    if (computes) {
      const Expression::Instruction& only = expression.instructions[0];
      only.kernel(reals(only.a), reals(only.b), reals(only.c), only.arguments, columns, reinterpret_cast<float*>(out));
    } else if (reads_reals) {
      expression.convert->encode(reals(0), expression.multiplier, expression.bounds, format.zero, expression.rounds, 1,
                                 columns, format.storage, out, 0);
    } else {
      expression.convert->decode(start(0), 0, expression.inputs[0].encoding, 1, columns, reinterpret_cast<float*>(out));
    }
  }
  return true;
}

}  // namespace

void Expression::run(const Stream* streams, Index rows, Index columns, std::byte* out, Index out_step,
                     float* scratch) const {
  leave_trail();
  const Index input_count = std::ssize(inputs), out_size = size_of(format.storage);
  bool flat = out_step == columns * out_size;
  for (Index i = 0; i < input_count && flat; ++i) {
    flat = (streams[i].repeated && streams[i].step == 0) || is_dense(inputs[i], streams[i], columns);
  }
  if (flat) {
    columns *= rows;
    rows = 1;
  }
  if (!table.empty()) return look_up_rows(*this, streams[0], rows, columns, out, out_step);
  if (rows == 0 || columns == 0) return;
  if (out_size == 1 && run_on_bytes(*this, streams, rows, columns, out, out_step, scratch)) return;

  if (run_with_row_values(*this, streams, rows, columns, out, out_step)) return;
  if (2 * columns >= kBlock && run_in_one_pass(*this, streams, rows, columns, out, out_step)) return;

  const Index block_rows = rows == 1 ? 1 : std::max<Index>(1, kBlock / columns);
  const bool stores_itself = writes_reals(*this) && (block_rows == 1 || out_step == 4 * columns);
  const float* values[kMostSlots];
  for (Index row = 0; row < rows; row += block_rows) {
    const Index height = std::min(block_rows, rows - row);
    for (Index column = 0; column < columns; column += kBlock) {
      const Index width = std::min(kBlock, columns - column);
      std::byte* destination = out + row * out_step + column * out_size;

      for (Index i = 0; i < input_count; ++i) {
        const Stream& stream = streams[i];
        const kernels::Encoding& encoding = inputs[i].encoding;
        // What is the same for every block is left from the first, which is the largest.
        if (row + column > 0 && stream.step == 0 && (stream.repeated || columns <= kBlock)) continue;
        const std::byte* from = stream.data + row * stream.step;
        float* slot = scratch + i * kSlotFloats;
        values[i] = slot;
        if (stream.repeated) {
          convert->decode_repeated(from, stream.step, encoding, height, width, slot);
          continue;
        }
        from += column * size_of(encoding.storage);
        if (holds_reals(encoding) && (height == 1 || stream.step == 4 * width)) {
          values[i] = reinterpret_cast<const float*>(from);
        } else {
          convert->decode(from, stream.step, encoding, height, width, slot);
        }
      }

      for (const Instruction& instruction : instructions) {
        float* to = stores_itself && &instruction == &instructions.back() ? reinterpret_cast<float*>(destination)
                                                                          : scratch + instruction.result * kSlotFloats;
        instruction.kernel(values[instruction.a], values[instruction.b], values[instruction.c], instruction.arguments,
                           height * width, to);
        values[instruction.result] = to;
      }
      if (!stores_itself || instructions.empty()) {
        convert->encode(values[result], multiplier, bounds, format.zero, rounds, height, width, format.storage,
                        destination, out_step);
      }
    }
  }
}

}  // namespace slipstream::cpu
