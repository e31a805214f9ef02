// Grows a valid model node by node, as a fuzzer's choices direct.
#pragma once

#include <span>
#include <string_view>

#include "base/error.h"
#include "fuzz/choices.h"
#include "fuzz/model.h"

namespace slipstream::fuzz {

// The type and quantisation of a tensor.
struct Encoding {
  DType type;
  Quantization quantization = {};
};

// A builtin's parameter struct, or none.
struct Params {
  Params() = default;
  template <class Struct>
  Params(const Struct& params) : bytes(bytes_of(&params)) {}

  Bytes bytes;
};

// Tensors are named by their numbers. Real values stay around 1, so that quantised ones use their whole range.
class Maker {
 public:
  explicit Maker(Choices& choices);

  Dims shape(int id) const { return model.tensors[id].shape; }
  DType type(int id) const { return model.tensors[id].type; }
  Encoding same(int id) const { return {type(id), model.tensors[id].quantization}; }
  Encoding encoding(DType type);  // With a new scale and zero point, if the type takes them.
  Encoding like(int id) { return encoding(type(id)); }

  // Of few or many channels, around the widths of vectors.
  Index channels();

  // Floats are within `spread` of 0, and narrow integers anywhere in their range.
  int random(ModelTensor::Role role, const Encoding& encoding, const Dims& shape, float spread = 1);
  int operand(const Encoding& encoding, const Dims& wanted);  // An earlier tensor, a constant or an input.
  int indices(const Dims& shape, Index end);                  // Below `end`, given now or at run time.
  int integers(const Dims& values, const Dims& shape);
  int integers(const Dims& values) { return integers(values, {values.size()}); }
  int integer(Index value) { return integers({value}, {}); }
  int real(float value);
  int tensor(ModelTensor tensor);

  // These add a node and find its results' shapes. They throw an Error if it is not valid, or would take long.
  std::vector<int> add(ModelNode node, const std::vector<Encoding>& results);
  int add(std::string_view name, std::vector<int> inputs, const Params& params, const Encoding& result);
  int add(std::string_view name, std::vector<int> inputs, const Params& params = {});  // Like the first input.

  // The tensor itself if it has that rank, else a reshaping of it.
  int of_rank(int id, int rank);
  int reshaped(int id, const Dims& shape) { return add("RESHAPE", {id, integers(shape)}); }
  int transposed(int id, const Dims& permutation) { return add("TRANSPOSE", {id, integers(permutation)}); }
  // The same real numbers in another type.
  int converted(int id, DType wanted);

  Choices& choices;
  const Index most_elements;  // Of one tensor.
  Model model;
  std::vector<int> activations;  // What later nodes may read.

 private:
  void infer_shapes(const ModelNode& node);
};

// Adds some nodes that read `x`, and gives their last result.
using Growth = int (*)(Maker&, int x);

// One file each.
std::span<const Growth> layer_growths();
std::span<const Growth> block_growths();
std::span<const Growth> tensor_growths();
std::span<const Growth> rare_growths();
std::span<const Growth> custom_growths();

// What the blocks are made of. `size` 0 leaves the window to the choices, and `outputs` 0 the channels.
int grow_convolution(Maker& m, int x, Index size, Index outputs, bool keeps_extents);
int grow_depthwise(Maker& m, int x, bool keeps_extents);
int grow_resize(Maker& m, int x, Index height, Index width);
int grow_unary(Maker& m, int x);
int grow_binary(Maker& m, int x);

// A model with nodes from these families; one that is listed twice is used twice as often.
Model make_model(Choices& choices, std::initializer_list<std::span<const Growth>> families, int most_growths);

// Does to the model what a damaged or hostile file might. False if its results can then no longer be compared.
bool spoil(Model& model, Choices& choices);

}  // namespace slipstream::fuzz
