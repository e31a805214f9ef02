#include "backends/cpu/elementwise/functions.h"

#include <utility>

namespace slipstream::cpu {
namespace {

using kernels::Function;
using ops::Binary;
using ops::Compare;
using ops::Unary;

constexpr std::pair<Unary::Kind, Function> kUnary[] = {
    {Unary::abs, Function::abs},
    {Unary::neg, Function::neg},
    {Unary::sign, Function::sign},
    {Unary::square, Function::square},
    {Unary::sqrt, Function::sqrt},
    {Unary::rsqrt, Function::rsqrt},
    {Unary::exp, Function::exp},
    {Unary::log, Function::log},
    {Unary::sin, Function::sin},
    {Unary::cos, Function::cos},
    {Unary::floor, Function::floor},
    {Unary::ceil, Function::ceil},
    {Unary::round, Function::round},
    {Unary::logistic, Function::logistic},
    {Unary::tanh, Function::tanh},
    {Unary::elu, Function::elu},
    {Unary::gelu, Function::gelu},
    {Unary::gelu_tanh, Function::gelu_tanh},
    {Unary::hard_swish, Function::hard_swish},
    {Unary::leaky_relu, Function::leaky_relu},
    {Unary::logical_not, Function::logical_not},
};

constexpr std::pair<Binary::Kind, Function> kBinary[] = {
    {Binary::add, Function::add},        {Binary::sub, Function::sub},
    {Binary::mul, Function::mul},        {Binary::div, Function::div},
    {Binary::min, Function::min},        {Binary::max, Function::max},
    {Binary::pow, Function::pow},        {Binary::squared_difference, Function::squared_difference},
    {Binary::prelu, Function::prelu},    {Binary::bitwise_and, Function::min},
    {Binary::bitwise_or, Function::max},
};

constexpr std::pair<Compare::Kind, Function> kCompare[] = {
    {Compare::equal, Function::equal},  {Compare::not_equal, Function::not_equal},
    {Compare::less, Function::less},    {Compare::less_equal, Function::less_equal},
    {Compare::greater, Function::less}, {Compare::greater_equal, Function::less_equal},
};

template <class Table, class Kind>
std::optional<NodeFunction> find(const Table& table, Kind kind, kernels::FunctionArguments arguments,
                                 bool swaps = false) {
  for (const auto& [key, function] : table) {
    if (key == kind) return NodeFunction{function, arguments, swaps};
  }
  return std::nullopt;
}

}  // namespace

std::optional<NodeFunction> function_of(const Node& node) {
  if (const auto* op = node.as<ops::Clamp>()) return NodeFunction{Function::clamp, {.min = op->min, .max = op->max}};
  if (const auto* op = node.as<Unary>()) return find(kUnary, op->kind, {.alpha = op->alpha});
  if (const auto* op = node.as<Binary>())
    return find(kBinary, op->kind, {.min = op->activation.min, .max = op->activation.max});
  if (const auto* op = node.as<Compare>()) {
    return find(kCompare, op->kind, {}, op->kind == Compare::greater || op->kind == Compare::greater_equal);
  }
  if (node.is<ops::Select>()) return NodeFunction{Function::select};
  return std::nullopt;
}

bool is_logical(const Node& node) {
  if (const auto* op = node.as<Unary>()) return op->kind == Unary::logical_not;
  const auto* op = node.as<Binary>();
  return op != nullptr && (op->kind == Binary::bitwise_and || op->kind == Binary::bitwise_or);
}

}  // namespace slipstream::cpu
