#include "graph/shapes/shaping.h"

#include <cstring>
#include <utility>

#include "graph/limits.h"

namespace slipstream::shapes {

const Dims& Shaping::shape_of_rank(size_t position, int rank, std::string_view role) const {
  require(shape(position).size() == rank, "the ", role, " must have ", rank, " axes, but its shape is ",
          shape(position));
  return shape(position);
}

const Constant& Shaping::constant(size_t position) const {
  require(has(position) && input(position).constant, "input ", position, " decides a shape, but has no value yet");
  return *input(position).constant;
}

Dims Shaping::dims(size_t position) const {
  Dims result;
  for (const Index value : integers(position)) result.push_back(value);
  return result;
}

Index Shaping::scalar(size_t position) const {
  require(constant(position).count() == 1, "input ", position, " must be one number, but its shape is ",
          shape(position));
  return integers(position)[0];
}

void Shaping::set_shape(const Dims& shape, size_t output) const {
  check_shape(shape);
  graph[node.outputs[output]].shape = shape;
}

void Shaping::set_constant(const Dims& shape, Buffer values, size_t output) const {
  set_shape(shape, output);
  Tensor& tensor = graph[node.outputs[output]];
  tensor.constant = Constant::owning(std::move(values), tensor.type, shape);
}

void Shaping::set_integers(const Dims& shape, const std::vector<Index>& values, size_t output) const {
  const Index width = byte_size(graph.output(node, output).type);
  Buffer narrow(width * std::ssize(values));
  for (Index i = 0; i < std::ssize(values); ++i) std::memcpy(narrow.data() + i * width, &values[i], width);
  set_constant(shape, std::move(narrow), output);
}

void check_scale_count(const Tensor& tensor) {
  const VaryingScales* varying = tensor.quantization.varying.get();
  if (varying == nullptr) return;
  const Index count = varying->count();
  const Dims& shape = tensor.shape;
  const bool fits =
      varying->block_size > 0
          ? !shape.empty() && shape.back() % varying->block_size == 0 && count == tensor.count() / varying->block_size
          : varying->axis >= 0 && varying->axis < shape.size() && shape[varying->axis] == count;
  require(fits, "a tensor of shape ", shape, " has ", count, " scales, which do not fit it");
}

}  // namespace slipstream::shapes
