// Operations that rearrange or look up elements.
#include "nnapi/import.h"

namespace slipstream::nnapi {
namespace {

std::vector<TensorId> first_inputs(Import& m, size_t count) {
  std::vector<TensorId> inputs;
  for (size_t position = 0; position < count; ++position) inputs.push_back(m.in(position));
  return inputs;
}

// For an operator whose operands are the operation's.
template <class T>
void same_operands(Import& m) {
  m.give(T{}, first_inputs(m, m.input_count()));
}

Dims constant_dims(Import& m, size_t position) {
  const ConstantPtr constant = m[m.in(position)].constant;
  require(constant != nullptr, "input ", position, " is a parameter, and must be constant");
  Dims dims;
  for (const Index value : constant->integers()) dims.push_back(value);
  return dims;
}

// One number, which ONE's clients give as a scalar or as a tensor.
Index one_integer(Import& m, size_t position) {
  if (!nn::is_tensor(m.declared(position).type)) return m.integer(position);
  const Dims values = constant_dims(m, position);
  require(values.size() == 1, "input ", position, " must be one number");
  return values[0];
}

// A scalar as a tensor that has the result's type.
TensorId one_value(Import& m, size_t position) {
  if (nn::is_tensor(m.declared(position).type)) return m.in(position);
  const Tensor like = m.result();
  if (like.type == DType::f32) {
    const float value = m.real(position);
    return m.constant(like.type, {}, &value);
  }
  const int32_t value = m.integer(position);  // Little-endian, so its first byte is the 8-bit value.
  require(value >= integer_range(like.type).min && value <= integer_range(like.type).max, "the value is out of range");
  return m.constant(like.type, {}, &value, like.quantization);
}

void reshape(Import& m) { m.give(ops::Reshape{constant_dims(m, 1)}, {m.in()}); }

void squeeze(Import& m) {
  m.give(ops::Squeeze{m.optional_in(1) == kNoTensor ? Dims{} : constant_dims(m, 1)}, {m.in()});
}

void expand_dims(Import& m) { m.give(ops::ExpandDims{}, {m.in(), m.integers({m.integer(1)})}); }

void transpose(Import& m) {
  Dims reversed;
  for (int axis = m.shape(m.in()).size(); axis-- > 0;) reversed.push_back(axis);
  m.give(ops::Transpose{m.optional_in(1) == kNoTensor ? reversed : constant_dims(m, 1)}, {m.in()});
}

void strided_slice(Import& m) {
  require(constant_dims(m, 1).size() == m.shape(m.in()).size(), "it needs a range for each axis");
  m.give(ops::StridedSlice{m.integer(4), m.integer(5), 0, 0, m.integer(6), false}, first_inputs(m, 4));
}

void concatenation(Import& m) {
  const size_t count = m.input_count() - 1;
  require(m.integer(count) >= 0, "the axis cannot be negative");
  m.give(ops::Concat{m.integer(count)}, first_inputs(m, count));
}

void pack(Import& m) {
  const size_t count = m.input_count() - 2;
  require(static_cast<size_t>(m.positive(count)) == count, "it does not have as many inputs as it says");
  std::vector<TensorId> inputs = first_inputs(m, count);
  for (TensorId& id : inputs) id = m.converted(id, m.result());
  m.give(ops::Pack{m.integer(count + 1)}, inputs);
}

void give_parts(Import& m, const Op& op, size_t count) {
  require(count == m.output_count(), "it does not have as many outputs as it says");
  const std::vector<TensorId> parts = m.apply_many(op, {m.in()}, std::vector<Tensor>(count, m.result()));
  for (size_t position = 0; position < count; ++position) m.give(parts[position], position);
}

void split(Import& m) { give_parts(m, ops::Split{m.integer(1)}, m.positive(2)); }

void unpack(Import& m) { give_parts(m, ops::Unpack{m.integer(2)}, m.positive(1)); }

void pad(Import& m) { m.give(ops::Pad{}, {m.in(0), m.code() == Code::pad_v2 ? one_value(m, 2) : kNoTensor, m.in(1)}); }

void fill(Import& m) { m.give(ops::Broadcast{}, {m.in(1), m.in(0)}); }

template <class T>
void blocks(Import& m) {
  m.give_image(m.apply(T{m.positive(1)}, {m.image(2)}), 2);
}

void space_to_batch(Import& m) { m.give_image(m.apply(ops::SpaceToBatch{}, {m.image(3), m.in(1), m.in(2)}), 3); }

void batch_to_space(Import& m) {
  m.give_image(m.apply(ops::BatchToSpace{}, {m.image(2), m.in(1), m.integers({0, 0, 0, 0})}), 2);
}

void gather(Import& m) { m.give(ops::Gather{m.integer(1)}, {m.in(0), m.in(2)}); }

void embedding_lookup(Import& m) { m.give(ops::EmbeddingLookup{}, {m.in(1), m.in(0)}); }

void hashtable_lookup(Import& m) {
  const auto results = m.apply_many(ops::HashtableLookup{}, first_inputs(m, 3), {m.result(0), m.result(1)});
  m.give(results[0], 0);
  m.give(results[1], 1);
}

void lsh_projection(Import& m) {
  const int32_t kind = m.integer(3);
  require(kind == nn::projection_dense || kind == nn::projection_sparse, "projection ", kind, " is not supported");
  require(m.declared(1).type != nn::Type::tensor_float16, "float16 cannot be hashed");
  m.give(ops::LshProjection{kind == nn::projection_sparse}, {m.in(0), m.in(1), m.optional_in(2)});
}

void one_hot(Import& m) {
  m.give(ops::OneHot{m.integer(4)}, {m.in(), one_value(m, 2), one_value(m, 3), m.integers({one_integer(m, 1)})});
}

// A negative bound keeps its whole triangle.
void matrix_band_part(Import& m) {
  const Dims x = m.shape(m.in());
  require(x.size() >= 2, "the input must have at least 2 axes");
  const Index lower = one_integer(m, 1), upper = one_integer(m, 2), rows = x[x.size() - 2], columns = x.back();
  std::vector<uint8_t> kept;
  for (Index row = 0; row < rows; ++row) {
    for (Index column = 0; column < columns; ++column) {
      kept.push_back((lower < 0 || row - column <= lower) && (upper < 0 || column - row <= upper) ? 1 : 0);
    }
  }
  m.give(ops::Select{}, {m.constant(DType::boolean, {rows, columns}, kept.data()), m.in(), m.zeros({1})});
}

constexpr Rule kMovementRules[] = {
    {Code::reshape, reshape},
    {Code::squeeze, squeeze},
    {Code::expand_dims, expand_dims},
    {Code::transpose, transpose},
    {Code::slice, same_operands<ops::Slice>},
    {Code::strided_slice, strided_slice},
    {Code::concatenation, concatenation},
    {Code::pack_ex, pack},
    {Code::split, split},
    {Code::unpack_ex, unpack},
    {Code::pad, pad},
    {Code::pad_v2, pad},
    {Code::tile, same_operands<ops::Tile>},
    {Code::fill, fill},
    {Code::depth_to_space, blocks<ops::DepthToSpace>},
    {Code::space_to_depth, blocks<ops::SpaceToDepth>},
    {Code::space_to_batch_nd, space_to_batch},
    {Code::batch_to_space_nd, batch_to_space},
    {Code::gather, gather},
    {Code::embedding_lookup, embedding_lookup},
    {Code::hashtable_lookup, hashtable_lookup},
    {Code::lsh_projection, lsh_projection},
    {Code::one_hot_ex, one_hot},
    {Code::shape_ex, same_operands<ops::ShapeOf>},
    {Code::zeros_like_ex, same_operands<ops::ZerosLike>},
    {Code::matrix_band_part_ex, matrix_band_part},
};

}  // namespace

std::span<const Rule> movement_rules() { return kMovementRules; }

}  // namespace slipstream::nnapi
