// Arranges weights in panels, as kernels/gemm.h describes them.
#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/crossed_matrix.h"
#include "backends/cpu/format.h"
#include "backends/cpu/matrix.h"
#include "base/error.h"
#include "base/half.h"
#include "kernels/convert.h"
#include "kernels/movement.h"

namespace slipstream::cpu {
namespace {

using kernels::kNibbleBlock;

template <class T>
void copy_run(const void* data, const WeightRun& run, T* column) {
  const T* from = static_cast<const T*>(data) + run.from;
  if (run.stride == 1) {
    std::memcpy(column + run.to, from, run.count * sizeof(T));
    return;
  }
  for (Index i = 0; i < run.count; ++i) column[run.to + i] = from[i * run.stride];
}

template <int kBits>
void unpack_run(const Constant::Stored& stored, const WeightRun& run, int8_t* column) {
  constexpr int kInByte = 8 / kBits, kSign = 1 << (kBits - 1);
  Index done = 0;
  if (run.stride == 1 && run.from % kInByte == 0) {
    const uint8_t* bytes = static_cast<const uint8_t*>(stored.data) + run.from / kInByte;
    int8_t* to = column + run.to;
    const Index count = run.count / kInByte;
    for (Index i = 0; i < count; ++i) {
      for (int field = 0; field < kInByte; ++field)
        to[kInByte * i + field] =
            static_cast<int8_t>(((bytes[i] >> (kBits * field) & (2 * kSign - 1)) ^ kSign) - kSign);
    }
    done = kInByte * count;
  }
  for (; done < run.count; ++done)
    column[run.to + done] = static_cast<int8_t>(integer_at(stored.data, stored.type, run.from + done * run.stride));
}

// Puts 8 / kBits steps of quads into each word.
template <int kBits>
void pack_steps(const int8_t* weights, Index depth, std::byte* out) {
  constexpr int kSteps = 8 / kBits;
  constexpr uint32_t kFields = 0x01010101U * ((1 << kBits) - 1);
  for (Index word = 0; word < depth / 4 / kSteps; ++word) {
    uint32_t steps[kSteps], packed = 0;
    std::memcpy(steps, weights + word * sizeof steps, sizeof steps);
    for (int step = 0; step < kSteps; ++step) packed |= (steps[step] & kFields) << (kBits * step);
    std::memcpy(out + 4 * word, &packed, sizeof packed);
  }
}

// Adding one to an exponent that is all ones carries into the sign.
template <class Bits, Bits kExponent>
bool are_finite(const std::byte* values, Index count) {
  Bits carries = 0;
  for (Index i = 0; i < count; ++i) {
    Bits bits;
    std::memcpy(&bits, values + i * sizeof bits, sizeof bits);
    carries |= static_cast<Bits>((bits & kExponent) + (kExponent & -kExponent));
  }
  return carries >> (8 * sizeof(Bits) - 1) == 0;
}

// Produces one column at a time, as its steps in a row.
class ColumnReader {
 public:
  ColumnReader(const MatrixSource& source, const kernels::ConvertKernels& convert, PackedMatrix& matrix)
      : source_(source),
        stored_(source.tensor.constant->stored()),
        convert_(convert),
        matrix_(matrix),
        depth_(source.depth),
        bytes_(depth_),
        floats_(matrix.kind <= WeightKind::f16 || !matrix.steps.empty() ? depth_ : 0) {}

  void read(Index column, std::byte* out) {
    runs_.clear();
    zero_ = source_.runs(column, runs_);
    const Quantization& quantization = source_.tensor.quantization;
    const bool in_blocks = quantization.varying && quantization.varying->block_size > 0;
    zero_ = in_blocks ? 0 : quantization.zero_point_at(zero_);
    switch (matrix_.kind) {
      case WeightKind::f32:
        read_floats(reinterpret_cast<float*>(out));
        matrix_.skips_zeros = matrix_.skips_zeros && are_finite<uint32_t, 0x7F800000>(out, depth_);
        return;
      case WeightKind::f16:
        read_halves(reinterpret_cast<Half*>(out));
        matrix_.skips_zeros = matrix_.skips_zeros && are_finite<uint16_t, 0x7C00>(out, depth_);
        return;
      case WeightKind::i16_pairs:
        return read_shorts(column, reinterpret_cast<int16_t*>(out));
      case WeightKind::i4_blocks:
        return read_blocks(column, reinterpret_cast<uint8_t*>(out));
      case WeightKind::i4_quads:
      case WeightKind::i2_quads:
        read_quads(column, bytes_.data());
        return (matrix_.kind == WeightKind::i4_quads ? pack_steps<4> : pack_steps<2>)(bytes_.data(), depth_, out);
      case WeightKind::i8_quads:
      case WeightKind::i8_guarded:
      case WeightKind::u8_guarded:
        return read_quads(column, reinterpret_cast<int8_t*>(out));
      default:
        return read_bytes(reinterpret_cast<int8_t*>(out));
    }
  }

  // Makes quads less their zero point from now on.
  void centre_quads(Index lanes) {
    centre_ = std::exchange(matrix_.weight_zero, 0);
    matrix_.outliers = {matrix_.columns, depth_ / 4, source_.segment_steps, lanes};
  }
  bool reads_in_order() const { return !runs_.empty() && runs_.front().stride == 1 && runs_.front().count > 1; }
  bool has_too_many_outliers() const { return has_too_many_outliers_; }

 private:
  bool has_gaps() const { return runs_.size() != 1 || runs_[0].count != depth_; }

  void read_floats(float* out) {
    if (has_gaps()) std::fill_n(out, depth_, 0.0F);
    Constant::Stored stored = stored_;
    if (source_.dequantizes) {
      stored.quantization = source_.tensor.quantization;
      stored.shape = source_.tensor.shape;
    } else if (source_.tensor.type != DType::f32) {
      stored.quantization = {1, static_cast<int32_t>(zero_)};
    }
    for (const WeightRun& run : runs_) {
      if (stored.type == DType::f32) {
        copy_run(stored.data, run, out);
      } else if (run.stride != 1) {
        for (Index i = 0; i < run.count; ++i) widen_to_float(stored, run.from + i * run.stride, 1, out + run.to + i);
      } else {
        read_reals(convert_, stored, run.from, run.count, out + run.to);
      }
    }
  }

  void read_halves(Half* out) {
    if (stored_.type != DType::f16) {
      read_floats(floats_.data());
      std::transform(floats_.begin(), floats_.end(), out, to_half);
      return;
    }
    if (has_gaps()) std::fill_n(out, depth_, Half{0});
    for (const WeightRun& run : runs_) copy_run(stored_.data, run, out);
  }

  // As stored, with the zero point in the gaps.
  void read_bytes(int8_t* out) {
    if (has_gaps()) std::memset(out, static_cast<int>(zero_), depth_);
    for (const WeightRun& run : runs_) {
      if (is_packed(stored_.type)) {
        (stored_.type == DType::i4 ? unpack_run<4> : unpack_run<2>)(stored_, run, out);
      } else {
        copy_run(stored_.data, run, out);
      }
    }
  }

  void read_shorts(Index column, int16_t* out) {
    if (!matrix_.steps.empty()) {
      read_floats(floats_.data());
      return convert_.round_by_length(floats_.data(), 0, 1, depth_, out, 0, &matrix_.steps[column]);
    }
    read_bytes(bytes_.data());
    const auto storage = stored_.type == DType::u8 ? kernels::Storage::u8 : kernels::Storage::i8;
    convert_.restore(bytes_.data(), 0, storage, static_cast<int32_t>(-zero_), 1, depth_, kernels::Storage::i16, out, 0);
  }

  void read_quads(Index column, int8_t* out) {
    read_bytes(out);
    const bool from_unsigned = stored_.type == DType::u8, to_unsigned = matrix_.kind == WeightKind::u8_guarded;
    const int8_t to_signed = from_unsigned ? INT8_MIN : 0, flip = from_unsigned != to_unsigned ? INT8_MIN : 0;
    uint32_t sum = 0;
    for (Index i = 0, depth = depth_; i < depth; ++i) {
      sum += static_cast<int8_t>(out[i] ^ to_signed);
      out[i] = static_cast<int8_t>(out[i] ^ flip);
    }
    if (centre_ != 0 && !matrix_.outliers.centre(column, std::span(out, depth_), centre_))
      has_too_many_outliers_ = true;
    int8_t* extremes = matrix_.extremes.data();
    for (Index i = 0, depth = extremes != nullptr ? depth_ : 0; i < depth; ++i) {
      const auto centred = static_cast<int8_t>(out[i] ^ flip ^ to_signed);
      extremes[i] = std::min({extremes[i], centred, static_cast<int8_t>(-centred)});
    }
    matrix_.sums[column] =
        static_cast<int32_t>(sum - depth_ * (matrix_.weight_zero + centre_ - (to_unsigned ? 128 : 0)));
    matrix_.float_sums[column] = static_cast<float>(matrix_.sums[column]);
  }

  // Each block is four words and then its scale. The column is one run over whole blocks.
  void read_blocks(Index column, uint8_t* out) {
    read_bytes(bytes_.data());
    const VaryingScales* varying = source_.tensor.quantization.varying.get();
    const bool in_blocks = varying != nullptr && varying->block_size > 0;
    double total = 0;
    for (Index first = 0; first < depth_; first += kNibbleBlock, out += kNibbleBlock / 2 + sizeof(Half)) {
      const int8_t* weights = bytes_.data() + first;
      int sum = 0;
      for (Index i = 0; i < kNibbleBlock; ++i) sum += weights[i];
      pack_steps<4>(weights, kNibbleBlock, reinterpret_cast<std::byte*>(out));
      for (Index i = 0; i < kNibbleBlock / 2; ++i) out[i] ^= 0x88;
      const float scale = in_blocks ? varying->at((runs_[0].from + first) / varying->block_size) : 1;
      const Half half = to_half(scale);
      std::memcpy(out + kNibbleBlock / 2, &half, sizeof half);
      total += static_cast<double>(scale) * sum;
    }
    matrix_.float_sums[column] = static_cast<float>(total);
    if (!in_blocks) matrix_.sums[column] = static_cast<int32_t>(total);
  }

  const MatrixSource& source_;
  const Constant::Stored& stored_;
  const kernels::ConvertKernels& convert_;
  PackedMatrix& matrix_;
  const Index depth_;
  std::vector<int8_t> bytes_;
  std::vector<float> floats_;
  std::vector<WeightRun> runs_;
  Index zero_ = 0;
  int centre_ = 0;
  bool has_too_many_outliers_ = false;
};

// Takes `steps` units of kBytes from each of `width` columns, and returns where the panel goes on.
template <int kBytes>
std::byte* interleave(const std::byte* columns, Index column_step, Index width, Index steps, std::byte* panel) {
  for (Index step = 0; step < steps; ++step, columns += kBytes) {
    for (Index first = 0; first < width; first += 4) {
      for (Index column = first; column < first + 4; ++column, panel += kBytes) {
        std::memcpy(panel, columns + column * column_step, kBytes);
      }
    }
  }
  return panel;
}

// The same for pairs of weights of kBytes each, as GemmKernels::splits_pairs wants them.
template <int kBytes>
std::byte* interleave_split(const std::byte* columns, Index column_step, Index width, Index steps, std::byte* panel) {
  for (Index step = 0; step < steps; ++step, columns += 2 * kBytes) {
    for (Index first = 0; first < width; first += 4) {
      panel = interleave<kBytes>(columns + first * column_step, column_step, 4, 2, panel);
    }
  }
  return panel;
}

Index bytes_per_column(const kernels::GemmKernels& gemm, WeightKind kind, Index depth) {
  if (kind == WeightKind::i8_quads && gemm.joins_quads) return round_up(depth, 8);
  if (kind == WeightKind::i4_blocks) return depth / kNibbleBlock * (kNibbleBlock / 2 + 2);
  if (kind == WeightKind::i8_floats || packed_steps(kind) > 1) return depth / packed_steps(kind);
  const bool half_words = kind == WeightKind::f16 || kind == WeightKind::i8_pairs || kind == WeightKind::u8_pairs;
  return depth / step_depth(kind) * (half_words ? 2 : 4);
}

PackedMatrix pack(const Builder& builder, const kernels::Table& table, const MatrixSource& source, WeightKind kind,
                  bool centres) {
  const kernels::GemmKernels& gemm = *table.gemm;
  const Index lanes = table.lanes, panel_columns = source.has_narrow_panels ? lanes : gemm.panel_columns;
  const Index column_bytes = bytes_per_column(gemm, kind, source.depth);
  PackedMatrix matrix{kind, source.columns, source.depth, column_bytes,
                      builder.weights.allocate(checked_multiply(round_up(source.columns, lanes), column_bytes))};
  matrix.skips_zeros = source.meets_zeros;
  const int32_t zero_point = source.tensor.quantization.zero_point;
  if (kind == WeightKind::u8_pairs) matrix.weight_zero = zero_point;
  if (step_depth(kind) == 4 && kind != WeightKind::i4_blocks) {
    matrix.weight_zero =
        zero_point - (source.tensor.type == DType::u8 ? 128 : 0) + (kind == WeightKind::u8_guarded ? 128 : 0);
  }
  if (step_depth(kind) == 4) {
    matrix.sums.resize(source.columns);
    matrix.float_sums.resize(source.columns + kernels::kColumnSlack);
  }

  if (kind == WeightKind::i16_pairs && source.tensor.type == DType::f32) matrix.steps.resize(source.columns);
  if (kind >= WeightKind::i8_guarded) matrix.extremes.resize(source.depth + 4 * lanes);

  ColumnReader reader(source, *builder.kernels.convert, matrix);
  if (centres) reader.centre_quads(lanes);
  const Index column_step = round_up(column_bytes, 2 * kCacheLine) + kCacheLine;  // Keeps columns in different sets.
  const Buffer columns(panel_columns * column_step);
  std::byte* panel = matrix.data.get();
  for (Index first = 0; first < source.columns; first += panel_columns) {
    const Index count = std::min(panel_columns, source.columns - first), width = round_up(count, lanes);
    for (Index column = 0; column < count; ++column) reader.read(first + column, columns.data() + column * column_step);
    if (reader.has_too_many_outliers()) return pack(builder, table, source, kind, false);
    // One matrix can be most of a model, as a language model's head is.
    constexpr Index kReleasedAtOnce = 4 << 20;
    if (reader.reads_in_order() &&
        (first + count) * column_bytes / kReleasedAtOnce > first * column_bytes / kReleasedAtOnce)
      builder.release_pages(*source.tensor.constant);
    std::memset(columns.data() + count * column_step, 0, (width - count) * column_step);
    const Index steps = source.depth / step_depth(kind) / packed_steps(kind);
    if (kind == WeightKind::i4_blocks) {
      for (Index offset = 0; offset < column_bytes; offset += kNibbleBlock / 2 + 2) {
        panel = interleave<4>(columns.data() + offset, column_step, width, 4, panel);
        panel = interleave<2>(columns.data() + offset + kNibbleBlock / 2, column_step, width, 1, panel);
      }
    } else if (kind == WeightKind::i8_quads && gemm.joins_quads) {
      for (Index column = 0; column < count; ++column) {
        std::memset(columns.data() + column * column_step + source.depth, 0, column_bytes - source.depth);
      }
      panel = interleave<8>(columns.data(), column_step, width, column_bytes / 8, panel);
    } else if (kind == WeightKind::i8_floats) {
      builder.kernels.movement->transpose({steps, width, 1, 1, column_step, width, 1}, columns.data(), panel);
      panel += steps * width;
    } else if (step_depth(kind) == 2 && gemm.splits_pairs) {
      const auto split = kind == WeightKind::i16_pairs ? interleave_split<2> : interleave_split<1>;
      panel = split(columns.data(), column_step, width, steps, panel);
    } else {
      panel =
          (column_bytes == 2 * steps ? interleave<2> : interleave<4>)(columns.data(), column_step, width, steps, panel);
    }
  }
  if (source.may_cross) balance(*gemm.crossing, matrix);
  return matrix;
}

}  // namespace

std::shared_ptr<const PackedMatrix> pack_matrix(const Builder& builder, const MatrixSource& source, WeightKind kind) {
  const kernels::Table& table = source.kernels != nullptr ? *source.kernels : builder.kernels;
  const Tensor& tensor = source.tensor;
  const bool centres = source.segment_steps > 0 && kind == WeightKind::i8_quads &&
                       tensor.quantization.zero_point != (tensor.type == DType::u8 ? 128 : 0);
  const std::string layout =
      text("matrix ", name_of(kind), ' ', table.isa, ' ', source.tensor.type, ' ', source.columns, 'x', source.depth,
           ' ', fingerprint(source.tensor.quantization), source.dequantizes ? " real " : " ",
           source.meets_zeros ? "finite? " : "", source.may_cross ? "crossed? " : "",
           source.has_narrow_panels ? "narrow " : "", centres ? source.segment_steps : 0, ' ', source.layout);
  return builder.weights.get<PackedMatrix>(source.tensor.constant, layout,
                                           [&] { return pack(builder, table, source, kind, centres); });
}

}  // namespace slipstream::cpu
