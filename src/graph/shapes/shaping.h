// What the operator families share: a view of the node being specialised, and the table row that names its function.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/error.h"
#include "graph/graph.h"
#include "graph/op_index.h"

namespace slipstream::shapes {

// Types and the numbers of operands were checked when the node was made. Shapes and values are checked here.
struct Shaping {
  Graph& graph;
  Node& node;

  bool has(size_t input) const { return node.has_input(input); }
  const Tensor& input(size_t position = 0) const { return graph.input(node, position); }
  const Dims& shape(size_t position = 0) const { return input(position).shape; }
  // Throws unless the input has that rank. `role` names it in the message.
  const Dims& shape_of_rank(size_t position, int rank, std::string_view role) const;

  // The values of a [bracketed] input.
  const Constant& constant(size_t position) const;
  std::vector<Index> integers(size_t position) const { return constant(position).integers(); }
  Dims dims(size_t position) const;
  Index scalar(size_t position) const;

  // Throws on a negative extent, or a size that overflows.
  void set_shape(const Dims& shape, size_t output = 0) const;
  // Make an output a constant. `values` has the output's type; integers are converted to it.
  void set_constant(const Dims& shape, Buffer values, size_t output = 0) const;
  void set_integers(const Dims& shape, const std::vector<Index>& values, size_t output = 0) const;
};

// Throws unless the tensor has as many scales as its shape needs.
void check_scale_count(const Tensor& tensor);

struct Rule {
  static constexpr size_t kNone = SIZE_MAX;

  size_t op_index;
  void (*specialize)(Shaping&);
  size_t first_shape_operand;  // Inputs from here on are dropped after the call.
  bool reads_only_shape;
};

// The function may replace the node's operator, as its last act.
template <class T, void (*kSpecialize)(Shaping&, T&)>
constexpr Rule rule(size_t first_shape_operand = Rule::kNone, bool reads_only_shape = false) {
  return {kOpIndex<T>, [](Shaping& s) { kSpecialize(s, *s.node.as<T>()); }, first_shape_operand, reads_only_shape};
}

// For operators whose output has the shape of their first input.
template <class T>
void like_input(Shaping& s, T& /*op*/) {
  s.set_shape(s.shape());
}

// One file each; shapes.cc lists them.
std::span<const Rule> elementwise_rules();
std::span<const Rule> convolution_rules();
std::span<const Rule> movement_rules();
std::span<const Rule> slicing_rules();
std::span<const Rule> gather_rules();
std::span<const Rule> reduction_rules();
std::span<const Rule> recurrent_rules();
std::span<const Rule> signal_rules();
std::span<const Rule> detection_rules();
std::span<const Rule> scatter_rules();

}  // namespace slipstream::shapes
