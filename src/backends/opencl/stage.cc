#include "backends/opencl/stage.h"

#include <algorithm>
#include <cmath>

#include "graph/quantized.h"

namespace slipstream::opencl {
namespace {

using ops::Binary;
using ops::Compare;
using ops::Unary;

template <class Kind>
struct NamedFunction {
  Kind kind;
  Function function;
  std::string_view name;
};

constexpr NamedFunction<Unary::Kind> kUnaryFunctions[] = {
    {Unary::abs, ABS, "abs"},
    {Unary::neg, NEG, "neg"},
    {Unary::sign, SIGN, "sign"},
    {Unary::square, SQUARE, "square"},
    {Unary::sqrt, SQRT, "sqrt"},
    {Unary::rsqrt, RSQRT, "rsqrt"},
    {Unary::exp, EXP, "exp"},
    {Unary::log, LOG, "log"},
    {Unary::sin, SIN, "sin"},
    {Unary::cos, COS, "cos"},
    {Unary::floor, FLOOR, "floor"},
    {Unary::ceil, CEIL, "ceil"},
    {Unary::round, ROUND, "round"},
    {Unary::logistic, LOGISTIC, "logistic"},
    {Unary::tanh, TANH, "tanh"},
    {Unary::elu, ELU, "elu"},
    {Unary::gelu, GELU, "gelu"},
    {Unary::gelu_tanh, GELU_TANH, "gelu"},
    {Unary::hard_swish, HARD_SWISH, "hard_swish"},
    {Unary::leaky_relu, LEAKY_RELU, "leaky_relu"},
};

constexpr NamedFunction<Binary::Kind> kBinaryFunctions[] = {
    {Binary::add, ADD, "add"},       {Binary::sub, SUB, "sub"},
    {Binary::mul, MUL, "mul"},       {Binary::div, DIV, "div"},
    {Binary::min, LESSER, "min"},    {Binary::max, GREATER, "max"},
    {Binary::pow, POW, "pow"},       {Binary::squared_difference, SQUARED_DIFFERENCE, "squared_difference"},
    {Binary::prelu, PRELU, "prelu"},
};

template <class Table, class Kind>
std::optional<Stage> look_up(const Table& table, Kind kind, std::array<int, 3> sources) {
  for (const auto& row : table) {
    if (row.kind == kind) return Stage{row.function, sources, row.name};
  }
  return std::nullopt;
}

// For a node from real numbers to real numbers. The bounds are still real.
std::optional<Stage> arithmetic_stage(const Node& node) {
  std::optional<Stage> stage;
  if (const auto* clamp = node.as<ops::Clamp>()) {
    stage = {.name = "clamp", .bounds = *clamp};
  } else if (node.is<ops::Convert>()) {
    stage = {.name = "convert"};
  } else if (const auto* unary = node.as<Unary>()) {
    if ((stage = look_up(kUnaryFunctions, unary->kind, {0, 0, 0}))) stage->alpha = unary->alpha;
  } else if (const auto* binary = node.as<Binary>()) {
    if ((stage = look_up(kBinaryFunctions, binary->kind, {0, 1, 0}))) stage->bounds = binary->activation;
  }
  return stage;
}

// A factor as 16 bits and a power of two.
Multiplier short_multiplier(float factor) {
  int exponent = 0;
  const Index mantissa = std::llround(std::ldexp(std::frexp(factor, &exponent), 15));
  return {static_cast<int32_t>(std::min<Index>(mantissa, INT16_MAX)), std::clamp(exponent, -30, 16)};
}

// False if LiteRT has no fixed-point arithmetic for it. The mix of float and double is LiteRT's too.
bool use_fixed_point(Stage& stage, const Node& node, float a, float b, float y) {
  if (stage.function == ADD || stage.function == SUB) {
    const double common = 2.0 * std::max(a, b);
    stage.function = stage.function == ADD ? FIXED_ADD : FIXED_SUB;
    stage.multiplier_a = multiplier_of(a / common);
    stage.multiplier_b = multiplier_of(b / common);
    stage.multiplier = multiplier_of(common / (1 << 20) / y);
  } else if (stage.function == MUL) {
    stage.function = FIXED_MUL;
    stage.multiplier = multiplier_of(a * b / y);
  } else if (stage.function == HARD_SWISH) {
    stage.function = FIXED_HARD_SWISH;
    stage.multiplier_a = short_multiplier(a / 128 / (3.0F / 32768));
    stage.multiplier = short_multiplier(a / 128 / y);
  } else if (node.is<ops::Convert>()) {
    stage.function = FIXED_CONVERT;
    stage.multiplier = multiplier_of(double{a} / y);
  }
  return stage.function >= FIXED_ADD;
}

// Where it can, this takes the ratio of the scales first, so that ties stay ties.
void use_scales(Stage& stage, double a, double b, double y) {
  const Function function = stage.function;
  if (function == MUL) {
    stage.scale = static_cast<float>(a * b / y);
    return;
  }
  const bool commutes =
      function == COPY || function == ADD || function == SUB || function == LESSER || function == GREATER;
  stage.scale_a = static_cast<float>(commutes ? a / y : a);
  stage.scale_b = static_cast<float>(commutes ? b / y : b);
  stage.scale = static_cast<float>(commutes ? 1 : 1 / y);
}

std::optional<Stage> logic_stage(const Graph& graph, const Node& node) {
  const Tensor &x = graph.input(node), &y = graph.output(node);
  const auto is_bool = [](const Tensor& tensor) { return tensor.type == DType::boolean; };
  if (const auto* compare = node.as<Compare>(); compare != nullptr && is_real(x) && is_real(graph.input(node, 1))) {
    constexpr Function kFunctions[] = {EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, LESS, LESS_EQUAL};
    const int left = compare->kind >= Compare::greater ? 1 : 0;
    return Stage{kFunctions[compare->kind],
                 {left, 1 - left, 0},
                 "compare",
                 0,
                 scale_of(graph.input(node, left)),
                 scale_of(graph.input(node, 1 - left))};
  }
  if (const auto* select = node.as<ops::Select>(); select != nullptr && !select->condition_picks_rows) {
    const auto is_like_result = [&](const Tensor& side) { return side.type == y.type && zero_of(side) == zero_of(y); };
    if (!is_real(y) || !is_like_result(graph.input(node, 1)) || !is_like_result(graph.input(node, 2))) return {};
    return Stage{SELECT, {1, 2, 0}, "select"};
  }
  if (node.is<ops::Cast>() && y.type == DType::f32 && (is_bool(x) || x.type == DType::i8 || x.type == DType::u8)) {
    return Stage{OFFSET, {0, 0, 0}, "cast", static_cast<float>(zero_of(x))};
  }
  if (!is_bool(x) || !is_bool(y)) return {};
  if (node.is<Unary>() && node.as<Unary>()->kind == Unary::logical_not) return Stage{NOT, {0, 0, 0}, "not"};
  if (node.is<Binary>() && node.as<Binary>()->kind == Binary::bitwise_and) return Stage{LESSER, {0, 1, 0}, "and"};
  if (node.is<Binary>() && node.as<Binary>()->kind == Binary::bitwise_or) return Stage{GREATER, {0, 1, 0}, "or"};
  return {};
}

}  // namespace

bool is_real(const Tensor& tensor) {
  if (!is_quantized_byte(tensor)) return tensor.type == DType::f32;
  const IntegerRange range = integer_range(tensor.type);
  const Quantization& quantization = tensor.quantization;
  return !quantization.varying && std::isnormal(quantization.scale) && quantization.scale > 0 &&
         quantization.zero_point >= range.min && quantization.zero_point <= range.max;
}

std::optional<Stage> stage_of(const Graph& graph, const Node& node, Rounding rounding) {
  if (!node.has_input(0)) return std::nullopt;
  std::optional<Stage> stage = arithmetic_stage(node);
  if (!stage) return logic_stage(graph, node);
  const Tensor &a = graph.input(node), &b = graph.input(node, stage->sources[1]), &y = graph.output(node);
  if (!is_real(a) || !is_real(b) || !is_real(y)) return std::nullopt;
  stage->bounds = bounds_of(y, stage->bounds);
  stage->rounds = is_quantized(y);
  if (!stage->rounds) {
    stage->scale_a = scale_of(a);
    stage->scale_b = scale_of(b);
    return stage;
  }
  const bool may_be_fixed = rounding == Rounding::fixed_point && is_quantized(a) && is_quantized(b);
  if (!may_be_fixed || !use_fixed_point(*stage, node, scale_of(a), scale_of(b), scale_of(y))) {
    use_scales(*stage, scale_of(a), scale_of(b), scale_of(y));
  }
  return stage;
}

}  // namespace slipstream::opencl
