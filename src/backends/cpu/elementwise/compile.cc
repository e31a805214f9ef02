// From a group of nodes to an Expression.
#include <algorithm>
#include <map>
#include <numeric>

#include "backends/cpu/elementwise/expression.h"
#include "backends/cpu/elementwise/functions.h"
#include "base/cpu.h"

namespace slipstream::cpu {
namespace {

using kernels::Function;

// Until slots are assigned, a value is an instruction's position, or the complement of an input's.
struct Operation {
  NodeFunction what;
  int operands[3];
};

struct Compiler {
  const Builder& builder;
  Expression expression = {};
  std::vector<Operation> operations = {};
  std::map<TensorId, int> results = {};

  int value_of(TensorId id, bool as_stored = false) {
    if (const auto found = results.find(id); found != results.end()) return found->second;
    kernels::Encoding encoding = encoding_of(builder.graph[id]);
    if (as_stored) encoding = {encoding.storage};
    std::vector<Expression::Input>& inputs = expression.inputs;
    const auto known = std::find_if(inputs.begin(), inputs.end(), [&](const Expression::Input& input) {
      return input.id == id && input.encoding.scale == encoding.scale && input.encoding.zero == encoding.zero;
    });
    const auto position = static_cast<int>(known - inputs.begin());
    if (known == inputs.end()) inputs.push_back({id, encoding});
    return ~position;
  }

  int add(NodeFunction what, int a, int b, int c) {
    operations.push_back({what, {a, b, c}});
    return static_cast<int>(operations.size()) - 1;
  }
  int add(NodeFunction what, int a) { return add(what, a, a, a); }

  bool is_scalar(TensorId id, float value) const {
    const Tensor& tensor = builder.graph[id];
    return tensor.constant && tensor.type == DType::f32 && tensor.count() == 1 &&
           *tensor.constant->as<float>() == value;
  }

  // What `gate` is a function of, if the last operations made it by just these functions, and for one reader each. A
  // sum stands for adding 1.
  TensorId source_of_gate(TensorId gate, std::initializer_list<Function> last_first) const {
    Index position = std::ssize(operations);
    for (const Function function : last_first) {
      const auto found = results.find(gate);
      if (found == results.end() || --position < 0 || found->second != position ||
          operations[position].what.function != function || builder.uses.only_reader(gate) == kNoNode) {
        return kNoTensor;
      }
      const Node& maker = builder.node(builder.uses.producer[gate]);
      if (!maker.is<ops::Unary>() && !maker.is<ops::Binary>()) return kNoTensor;
      const bool one_is_first = is_scalar(maker.inputs[0], 1);
      if (function == Function::add &&
          (maker.as<ops::Binary>()->activation != ops::Clamp{} || (!one_is_first && !is_scalar(maker.inputs[1], 1)))) {
        return kNoTensor;
      }
      gate = maker.inputs[function == Function::add && one_is_first ? 1 : 0];
    }
    return gate;
  }

  // SiLU and Mish are spelled as x times a function of x.
  bool merges_with_gate(const Node& node, const NodeFunction& what) {
    if (what.function != Function::mul || node.as<ops::Binary>()->activation != ops::Clamp{}) return false;
    const auto merges = [&](int side, Function merged, std::initializer_list<Function> last_first) {
      if (source_of_gate(node.inputs[side], last_first) != node.inputs[1 - side]) return false;
      operations.resize(operations.size() + 1 - last_first.size());
      operations.back().what.function = merged;
      return true;
    };
    using enum Function;
    return merges(0, silu, {logistic}) || merges(1, silu, {logistic}) || merges(0, mish, {tanh, log, add, exp}) ||
           merges(1, mish, {tanh, log, add, exp});
  }

  int compute(const Node& node) {
    const int a = value_of(node.inputs[0], node.is<ops::Cast>());
    if (builder.rounding == Rounding::fixed_point) {
      const std::optional<NodeFunction> exact = fixed_point_function_of(builder.graph, node);
      if (exact) return add(*exact, a, value_of(node.inputs.back()), a);
    }
    const std::optional<NodeFunction> what = function_of(node);
    if (!what) return builder.graph.output(node).type == DType::boolean ? add({Function::is_nonzero}, a) : a;
    if (node.inputs.size() == 1) return add(*what, a);
    if (what->function == Function::pow && is_scalar(node.inputs[1], 2)) return add({Function::square}, a);
    if (what->function == Function::pow && is_scalar(node.inputs[1], 3)) {
      return add({Function::mul}, add({Function::square}, a), a, a);
    }
    if (merges_with_gate(node, *what)) return static_cast<int>(operations.size()) - 1;
    const int b = value_of(node.inputs[1]), c = value_of(node.inputs.back());
    return what->swaps_operands ? add(*what, b, a, c) : add(*what, a, b, c);
  }

  // A slot is free again after its value's last reader, which may overwrite it.
  void assign_slots(int result) {
    std::vector<int> last_reader(operations.size()), slot(operations.size()), free_slots;
    for (int i = 0; i < std::ssize(operations); ++i) {
      for (const int operand : operations[i].operands) {
        if (operand >= 0) last_reader[operand] = i;
      }
    }
    const auto slot_of = [&](int value) { return value < 0 ? ~value : slot[value]; };
    expression.slots = static_cast<int>(expression.inputs.size());
    for (int i = 0; i < std::ssize(operations); ++i) {
      const auto& [what, operands] = operations[i];
      for (const int operand : operands) {
        if (operand < 0 || last_reader[operand] != i) continue;
        last_reader[operand] = -1;
        free_slots.push_back(slot[operand]);
      }
      if (free_slots.empty()) free_slots.push_back(expression.slots++);
      slot[i] = free_slots.back();
      free_slots.pop_back();
      expression.instructions.push_back({builder.kernels.elementwise->kernel_for(what.function), what.arguments,
                                         slot_of(operands[0]), slot_of(operands[1]), slot_of(operands[2]), slot[i],
                                         what.function});
    }
    expression.result = slot_of(result);
  }
};

// A byte for a byte, whatever lies between, is a table.
void tabulate(const Builder& builder, Expression& expression) {
  if (size_of(expression.format.storage) != 1) return;
  uint8_t bytes[256];
  std::iota(std::begin(bytes), std::end(bytes), 0);
  std::vector<Stream> streams;
  std::vector<Expression::Input> variables;
  for (const Expression::Input& input : expression.inputs) {
    const Tensor& tensor = builder.graph[input.id];
    const bool scalar = tensor.constant && tensor.count() == 1;
    streams.push_back(
        {scalar ? tensor.constant->as<std::byte>() : reinterpret_cast<const std::byte*>(bytes), 0, scalar});
    if (!scalar) variables.push_back(input);
  }
  if (variables.size() != 1 || size_of(variables[0].encoding.storage) != 1) return;

  std::vector<uint8_t> table(256);
  std::vector<float> scratch(expression.scratch_bytes() / 4);
  expression.run(streams.data(), 1, 256, reinterpret_cast<std::byte*>(table.data()), 256, scratch.data());
  expression.table_only_adds = std::all_of(std::begin(bytes), std::end(bytes), [&](uint8_t byte) {
    return table[byte] == static_cast<uint8_t>(table[0] + byte);
  });
  expression.table = std::move(table);
  const kernels::ConvertKernels& convert = *expression.convert;
  const bool with_vbmi = builder.kernels.isa > Isa::avx512bw && has_vbmi();
  expression.look_up = with_vbmi ? convert.look_up_with_vbmi : convert.look_up;
  expression.inputs = variables;
  expression.instructions.clear();
  expression.slots = 0;
  expression.name = "table";
  expression.cycles_per_vector = expression.table_only_adds ? 1 : 3;
}

}  // namespace

Expression compile_expression(const Builder& builder, const std::vector<NodeId>& group) {
  Compiler compiler{builder};
  Expression& expression = compiler.expression;
  int value = 0;
  for (const NodeId id : group) {
    const Node& node = builder.node(id);
    const Tensor& output = builder.graph.output(node);
    value = compiler.compute(node);
    const float scale = encoding_of(output).scale;
    const kernels::Bounds bounds = bounds_of(output);
    if (id == group.back()) {
      expression.format = format_of(output);
      expression.rounds = output.type != DType::f32;
      expression.multiplier = 1 / scale;
      expression.bounds = bounds;
    } else if (is_affine(output)) {
      value = compiler.add({Function::requantize, {1 / scale, scale, bounds.min, bounds.max}}, value);
    } else if (output.type == DType::f16) {
      value = compiler.add({Function::round_to_half}, value);
    }
    compiler.results[node.outputs[0]] = value;
  }
  compiler.assign_slots(value);

  if (expression.instructions.size() == 1)
    expression.with_row_values =
        builder.kernels.elementwise->row_values_kernel_for(expression.instructions[0].function);
  expression.convert = builder.kernels.convert;
  expression.byte_arithmetic = builder.kernels.byte_arithmetic;
  expression.name = compiler.operations.empty() ? "convert" : "elementwise";
  expression.cycles_per_vector = std::ssize(expression.inputs) + 1;
  for (const Operation& operation : compiler.operations)
    expression.cycles_per_vector += cycles_of(operation.what.function);
  tabulate(builder, expression);
  return std::move(expression);
}

}  // namespace slipstream::cpu
