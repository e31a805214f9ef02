#include "backends/cpu/elementwise/expression.h"

#include <algorithm>

#include "backends/cpu/elementwise/group.h"

namespace slipstream::cpu {
namespace {

constexpr int kMostSlots = kMostGroupInputs + 2 * kMostGroupNodes;

bool is_dense(const Expression::Input& input, const Stream& stream, Index columns) {
  return !stream.repeated && stream.step == columns * size_of(input.encoding.storage);
}

void look_up(const Expression& expression, const Stream& in, Index rows, Index columns, std::byte* out,
             Index out_step) {
  const uint8_t* table = expression.table.data();
  if (expression.table_only_adds) {
    expression.convert->restore(in.data, in.step, Storage::u8, table[0], rows, columns, Storage::u8, out, out_step);
    return;
  }
  for (Index row = 0; row < rows; ++row) {
    expression.convert->look_up(reinterpret_cast<const uint8_t*>(in.data + row * in.step), table, columns,
                                reinterpret_cast<uint8_t*>(out + row * out_step));
  }
}

// One sum, difference or product that reads and writes bytes needs no floats in memory. Returns whether this is one,
// which must not depend on the number of rows, or the threads would change how near ties fall.
bool combine_bytes(const Expression& expression, const Stream* streams, Index rows, Index columns, std::byte* out,
                   Index out_step, float* scratch) {
  using enum kernels::Function;
  if (!expression.is_one_combination() || streams[0].repeated || streams[1].repeated) return false;
  const Expression::Instruction& only = expression.instructions.front();
  // Multiplying keeps the order of numbers, so the activation's bounds can follow it.
  const auto bound = [&](float real) {
    return std::clamp(real * expression.multiplier, expression.bounds.min, expression.bounds.max);
  };
  kernels::Combination how = {.first = expression.inputs[only.a].encoding,
                              .second = expression.inputs[only.b].encoding,
                              .multiplies = only.function == mul,
                              .multiplier = expression.multiplier,
                              .bounds = {bound(only.arguments.min), bound(only.arguments.max)},
                              .zero = expression.format.zero,
                              .storage = expression.format.storage};
  if (only.function == sub) how.second.scale = -how.second.scale;
  Stream first = streams[only.a], second = streams[only.b];
  if (size_of(how.second.storage) != 1 || (first.step == 0 && size_of(how.first.storage) == 1)) {
    std::swap(how.first, how.second);
    std::swap(first, second);
  }
  if (size_of(how.second.storage) != 1 || (size_of(how.first.storage) != 1 && how.first.storage != Storage::f32))
    return false;

  // A row that serves for all is repeated, so that short rows make long runs.
  const bool repeats = second.step == 0 && first.step == columns * size_of(how.first.storage) && out_step == columns;
  Index run = repeats ? std::clamp<Index>(expression.scratch_bytes() / columns, 1, ceil_div(rows, 4)) : 1;
  if (run > 1) {
    auto* repeated = reinterpret_cast<std::byte*>(scratch);
    expression.convert->restore(second.data, 0, Storage::u8, 0, run, columns, Storage::u8, repeated, columns);
    second.data = repeated;
  }
  for (Index row = 0; row < rows; row += run) {
    run = std::min(run, rows - row);
    expression.convert->combine(how, first.data + row * first.step, second.data + row * second.step, run * columns,
                                out + row * out_step);
  }
  return true;
}

}  // namespace

bool Expression::is_one_combination() const {
  using enum kernels::Function;
  if (instructions.size() != 1 || inputs.size() != 2 || size_of(format.storage) != 1) return false;
  const kernels::Function function = instructions.front().function;
  return function == add || function == sub || function == mul;
}

void Expression::run(const Stream* streams, Index rows, Index columns, std::byte* out, Index out_step,
                     float* scratch) const {
  const Index input_count = std::ssize(inputs), out_size = size_of(format.storage);
  bool flat = out_step == columns * out_size;
  for (Index i = 0; i < input_count && flat; ++i) {
    flat = (streams[i].repeated && streams[i].step == 0) || is_dense(inputs[i], streams[i], columns);
  }
  if (flat) {
    columns *= rows;
    rows = 1;
  }
  if (!table.empty()) return look_up(*this, streams[0], rows, columns, out, out_step);
  if (rows == 0 || columns == 0 || combine_bytes(*this, streams, rows, columns, out, out_step, scratch)) return;

  const Index block_rows = rows == 1 ? 1 : std::max<Index>(1, kBlock / columns);
  const bool stores_itself = format.storage == Storage::f32 && !rounds && (block_rows == 1 || out_step == 4 * columns);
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
        if (encoding.storage == Storage::f32 && encoding.scale == 1 && (height == 1 || stream.step == 4 * width)) {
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
