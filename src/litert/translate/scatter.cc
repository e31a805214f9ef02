// Operators that write, find or combine elements at places that a tensor gives. All work on the stored numbers.
#include "abi/litert_indexing_ops.h"
#include "litert/translate/translation.h"

namespace slipstream::litert {
namespace {

using enum DType;
using ops::SegmentReduce;

// These inputs hold values that go to the output.
void check_values(const Translation& t, std::initializer_list<size_t> positions) {
  t.whole_bytes(t.out());
  for (const size_t position : positions) t.same_type(t.in(position), t.out());
}

void where(Translation& t) {
  t.expect(1);
  t.allow(t.in(), {boolean, f32, i8, u8, i32, u32, i64});
  t.allow(t.out(), {i64});
  t.emit(ops::Where{});
}

void unique(Translation& t) {
  t.expect(1, 2);
  t.allow(t.in(), {f32, i8, u8, i16, i32, i64});
  check_values(t, {0});
  t.indices(t.out(1));
  t.emit(ops::Unique{});
}

void dynamic_update_slice(Translation& t) {
  t.expect(3);
  check_values(t, {0, 1});
  t.indices(t.in(2));
  t.emit(ops::DynamicUpdateSlice{});
}

void scatter_nd(Translation& t) {
  t.expect(3);
  t.allow(t.out(), {f32, boolean, i8, u8, i32, i64});
  check_values(t, {1});
  t.indices(t.in(0));
  t.indices(t.in(2));
  t.emit(ops::ScatterNd{});
}

void sparse_to_dense(Translation& t) {
  t.expect(4);
  check_values(t, {2, 3});
  t.indices(t.in(0));
  t.indices(t.in(1));
  t.emit(ops::SparseToDense{}, {t.in(0), t.in(2), t.in(3), t.in(1)}, {t.out()});
}

void emit_segments(Translation& t, const SegmentReduce& op, TensorId count) {
  t.allow(t.out(), {f32, i32});
  check_values(t, {0});
  t.allow(t.in(1), {i32});
  t.allow(count, {i32});
  t.emit(op, {t.in(0), t.in(1), count}, {t.out()});
}

void segment_sum(Translation& t) {
  t.expect(2);
  emit_segments(t, {SegmentReduce::sum, true}, t.in(1));
}

template <SegmentReduce::Kind kKind>
void unsorted_segments(Translation& t) {
  t.expect(3);
  emit_segments(t, {kKind}, t.in(2));
}

void reverse_sequence(Translation& t) {
  t.expect(2);
  check_values(t, {0});
  t.indices(t.in(1));
  const auto& params = t.params<abi::ReverseSequenceParams>();
  t.emit(ops::ReverseSequence{params.sequence_axis, params.batch_axis});
}

void matrix_diag(Translation& t) {
  t.expect(1);
  check_values(t, {0});
  t.emit(ops::SetDiagonal{}, {kNoTensor, t.in()}, {t.out()});
}

void matrix_set_diag(Translation& t) {
  t.expect(2);
  check_values(t, {0, 1});
  t.emit(ops::SetDiagonal{});
}

void dilate(Translation& t) {
  t.expect(3);
  check_values(t, {0, 2});
  t.allow(t.in(1), {i32});
  t.emit(ops::Dilate{}, {t.in(0), t.in(2), t.in(1)}, {t.out()});
}

void hashtable_lookup(Translation& t) {
  t.expect(3, 2);
  check_values(t, {2});
  t.allow(t.in(0), {i32});
  t.allow(t.in(1), {i32});
  t.allow(t.out(1), {u8});
  t.emit(ops::HashtableLookup{});
}

void lsh_projection(Translation& t) {
  using Kind = abi::LshProjectionParams::Kind;
  t.expect_between(2, 3);
  t.allow(t.in(0), {f32});
  t.whole_bytes(t.in(1));
  t.allow(t.optional_in(2), {f32});
  t.allow(t.out(), {i32});
  const Kind kind = t.params<abi::LshProjectionParams>().kind;
  require(kind == Kind::sparse || kind == Kind::dense, "it is neither sparse nor dense");
  t.emit(ops::LshProjection{kind == Kind::sparse}, {t.in(0), t.in(1), t.optional_in(2)}, {t.out()});
}

constexpr Rule kScatterRules[] = {
    {"WHERE", 2, where},
    {"UNIQUE", 1, unique},
    {"DYNAMIC_UPDATE_SLICE", 6, dynamic_update_slice},
    {"SCATTER_ND", 1, scatter_nd},
    {"SPARSE_TO_DENSE", 3, sparse_to_dense},
    {"SEGMENT_SUM", 1, segment_sum},
    {"UNSORTED_SEGMENT_SUM", 1, unsorted_segments<SegmentReduce::sum>},
    {"UNSORTED_SEGMENT_PROD", 1, unsorted_segments<SegmentReduce::product>},
    {"UNSORTED_SEGMENT_MIN", 1, unsorted_segments<SegmentReduce::min>},
    {"UNSORTED_SEGMENT_MAX", 1, unsorted_segments<SegmentReduce::max>},
    {"REVERSE_SEQUENCE", 1, reverse_sequence},
    {"MATRIX_DIAG", 1, matrix_diag},
    {"MATRIX_SET_DIAG", 1, matrix_set_diag},
    {"DILATE", 1, dilate},
    {"HASHTABLE_LOOKUP", 1, hashtable_lookup},
    {"LSH_PROJECTION", 1, lsh_projection},
};

}  // namespace

std::span<const Rule> scatter_rules() { return kScatterRules; }

}  // namespace slipstream::litert
