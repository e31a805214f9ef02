// Arithmetic, comparisons and selection on int32 and int64: loop counters, indices and masks. Such tensors are mostly
// small, so the cost of a call matters more than threads. The compiler vectorises the common rows.
#include <algorithm>
#include <functional>
#include <type_traits>

#include "backends/cpu/families.h"
#include "base/error.h"
#include "graph/quantized.h"

namespace slipstream::cpu {
namespace {

// One axis of the result, and how far each operand moves along it, in bytes.
struct PairAxis {
  Index extent, a_step, b_step;
};

// Returns the end of what it wrote.
using IntegerRow = std::byte* (*)(const PairAxis& axis, const std::byte* a, const std::byte* b, std::byte* y);

// Along the last axis, an operand is dense or one repeated value. Calls `body` with a reader for each.
template <class A, class B>
void with_rows(const PairAxis& axis, const std::byte* a, const std::byte* b, auto body) {
  const auto dense = [](const auto* values) { return [values](Index i) { return values[i]; }; };
  const auto repeated = [](const auto* values) { return [value = *values](Index) { return value; }; };
  const auto* first = reinterpret_cast<const A*>(a);
  const auto* second = reinterpret_cast<const B*>(b);
  if (axis.a_step != 0)
    return axis.b_step != 0 ? body(dense(first), dense(second)) : body(dense(first), repeated(second));
  axis.b_step != 0 ? body(repeated(first), dense(second)) : body(repeated(first), repeated(second));
}

template <class T, class Function>
std::byte* integer_row(const PairAxis& axis, const std::byte* a, const std::byte* b, std::byte* y) {
  auto* out = reinterpret_cast<std::remove_cvref_t<std::invoke_result_t<Function, T, T>>*>(y);
  with_rows<T, T>(axis, a, b, [out, extent = axis.extent](auto first, auto second) {
    for (Index i = 0; i < extent; ++i) out[i] = Function{}(first(i), second(i));
  });
  return reinterpret_cast<std::byte*>(out + axis.extent);
}

template <class T, ops::Binary::Kind kKind>
struct Division {
  T operator()(T a, T b) const {
    require(b != 0, "integer division by zero");
    // The least integer over -1 would trap.
    const T quotient = b == -1 ? static_cast<T>(-static_cast<std::make_unsigned_t<T>>(a)) : a / b,
            rest = b == -1 ? 0 : a % b;
    const bool rounded_up = rest != 0 && (rest < 0) != (b < 0);
    if constexpr (kKind == ops::Binary::floor_mod) return rounded_up ? rest + b : rest;
    return kKind == ops::Binary::floor_div && rounded_up ? quotient - 1 : quotient;
  }
};

// The negative, for an unsigned type so that it wraps around. A function of one operand is given that twice.
template <class T>
struct Negation {
  T operator()(T a, T /*again*/) const { return static_cast<T>(-a); }
};

// Null for an operation that is not taken. Sums and products are unsigned, so that they wrap around.
template <class T>
IntegerRow integer_row_for(const Node& node) {
  using Unsigned = std::make_unsigned_t<T>;
  if (const auto* compare = node.as<ops::Compare>()) {
    constexpr IntegerRow kByKind[] = {integer_row<T, std::equal_to<>>, integer_row<T, std::not_equal_to<>>,
                                      integer_row<T, std::less<>>,     integer_row<T, std::less_equal<>>,
                                      integer_row<T, std::greater<>>,  integer_row<T, std::greater_equal<>>};
    return kByKind[compare->kind];
  }
  if (const auto* unary = node.as<ops::Unary>()) {
    const auto magnitude = [](T a, T) { return a < 0 ? -static_cast<Unsigned>(a) : static_cast<Unsigned>(a); };
    if (unary->kind == ops::Unary::neg) return integer_row<Unsigned, Negation<Unsigned>>;
    return unary->kind == ops::Unary::abs ? integer_row<T, decltype(magnitude)> : nullptr;
  }
  const ops::Binary& op = *node.as<ops::Binary>();
  const auto least = [](T a, T b) { return std::min(a, b); };
  const auto greatest = [](T a, T b) { return std::max(a, b); };
  if (op.activation != ops::Clamp{}) return nullptr;
  switch (op.kind) {
    case ops::Binary::add:
      return integer_row<Unsigned, std::plus<>>;
    case ops::Binary::sub:
      return integer_row<Unsigned, std::minus<>>;
    case ops::Binary::mul:
      return integer_row<Unsigned, std::multiplies<>>;
    case ops::Binary::bitwise_and:
      return integer_row<T, std::bit_and<>>;
    case ops::Binary::bitwise_xor:
      return integer_row<T, std::bit_xor<>>;
    case ops::Binary::min:
      return integer_row<T, decltype(least)>;
    case ops::Binary::max:
      return integer_row<T, decltype(greatest)>;
    case ops::Binary::div:
      return integer_row<T, Division<T, ops::Binary::div>>;
    case ops::Binary::floor_div:
      return integer_row<T, Division<T, ops::Binary::floor_div>>;
    case ops::Binary::floor_mod:
      return integer_row<T, Division<T, ops::Binary::floor_mod>>;
    default:
      return nullptr;
  }
}

IntegerRow integer_row_for(const Graph& graph, const Node& node) {
  if (!node.is<ops::Unary>() && !node.is<ops::Binary>() && !node.is<ops::Compare>()) return nullptr;
  const DType type = graph.input(node).type;
  // LiteRT negates quantised tensors as they are stored.
  if (node.is<ops::Unary>() && node.as<ops::Unary>()->kind == ops::Unary::neg && !is_quantized(graph.input(node))) {
    if (type == DType::i8) return integer_row<uint8_t, Negation<uint8_t>>;
    if (type == DType::i16) return integer_row<uint16_t, Negation<uint16_t>>;
  }
  if (type == DType::i32) return integer_row_for<int32_t>(node);
  return type == DType::i64 ? integer_row_for<int64_t>(node) : nullptr;
}

// As few as the broadcasting allows, but at least one.
std::vector<PairAxis> pair_axes(const Tensor& a, const Tensor& b, const Dims& shape) {
  const Dims a_strides = broadcast_strides(a.shape, shape), b_strides = broadcast_strides(b.shape, shape);
  std::vector<PairAxis> axes = {{1, 0, 0}};
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const PairAxis next = {shape[axis], byte_size(a.type, a_strides[axis]), byte_size(b.type, b_strides[axis])};
    PairAxis& last = axes.back();
    if (last.extent == 1 || (last.a_step == next.extent * next.a_step && last.b_step == next.extent * next.b_step)) {
      last = {last.extent * next.extent, next.a_step, next.b_step};
    } else {
      axes.push_back(next);
    }
  }
  return axes;
}

std::byte* run_integer_rows(IntegerRow row, const PairAxis* axis, const PairAxis* last, const std::byte* a,
                            const std::byte* b, std::byte* y) {
  if (axis == last) return row(*axis, a, b, y);
  for (Index i = 0; i < axis->extent; ++i) {
    y = run_integer_rows(row, axis + 1, last, a + i * axis->a_step, b + i * axis->b_step, y);
  }
  return y;
}

bool selects_integers(const Graph& graph, const Node& node) {
  return node.is<ops::Select>() && (graph.output(node).type == DType::i32 || graph.output(node).type == DType::i64);
}

// Copies the last operand, and then the other where the condition holds.
template <class T>
void build_selection(Builder& builder, NodeId id) {
  const Graph& graph = builder.graph;
  const Node& node = builder.node(id);
  const IntegerRow overwrite = [](const PairAxis& axis, const std::byte* condition, const std::byte* value,
                                  std::byte* y) {
    auto* out = reinterpret_cast<T*>(y);
    with_rows<uint8_t, T>(axis, condition, value, [out, extent = axis.extent](auto holds, auto chosen) {
      for (Index i = 0; i < extent; ++i) out[i] ^= (out[i] ^ chosen(i)) & -T{holds(i) != 0};
    });
    return reinterpret_cast<std::byte*>(out + axis.extent);
  };
  const Dims& shape = graph.output(node).shape;
  Step step{"integers", {}, node.inputs, node.outputs};
  step.run = [overwrite, all = pair_axes(graph.input(node, 2), graph.input(node, 2), shape),
              chosen = pair_axes(graph.input(node), graph.input(node, 1), shape)](const Frame& frame) {
    run_integer_rows(integer_row<T, std::bit_or<>>, &all.front(), &all.back(), frame.in(2), frame.in(2), frame.out());
    run_integer_rows(overwrite, &chosen.front(), &chosen.back(), frame.in(0), frame.in(1), frame.out());
  };
  builder.emit({id}, std::move(step));
}

bool accepts_integers(const Graph& graph, const Node& node) {
  return integer_row_for(graph, node) != nullptr || selects_integers(graph, node);
}

void build_integers(Builder& builder, NodeId id) {
  const Graph& graph = builder.graph;
  const Node& node = builder.node(id);
  if (!accepts_integers(graph, node)) return;
  if (node.is<ops::Select>())
    return graph.output(node).type == DType::i32 ? build_selection<int32_t>(builder, id)
                                                 : build_selection<int64_t>(builder, id);
  const IntegerRow row = integer_row_for(graph, node);
  const TensorId a = node.inputs.front(), b = node.inputs.back();
  Step step{"integers", {}, {a, b}, node.outputs};
  step.run = [row, axes = pair_axes(graph[a], graph[b], graph.output(node).shape)](const Frame& frame) {
    run_integer_rows(row, &axes.front(), &axes.back(), frame.in(0), frame.in(1), frame.out());
  };
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kIntegerFamily = {accepts_integers, build_integers};

}  // namespace slipstream::cpu
