// A LiteRT model as plain data. Nothing here needs to be valid.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace slipstream::fuzz {

using Bytes = std::vector<uint8_t>;

template <class T>
Bytes bytes_of(const T* values, size_t count = 1) {
  const auto* first = reinterpret_cast<const uint8_t*>(values);
  return {first, first + count * sizeof(T)};
}

struct SparseForm {
  struct Level {
    bool is_compressed;
    int dense_size;
    std::vector<int> segments = {}, indices = {};
  };
  std::vector<int> order, block_map;
  std::vector<Level> levels;
};

struct ModelTensor {
  enum Role { result, input, constant, state };

  DType type;
  Quantization quantization = {};
  Dims shape = {};
  Role role = result;
  Bytes values = {};  // Of all but a result. Those of an input or a state are repeated or cut to fit.
  std::optional<SparseForm> sparse = {};
};

struct ModelNode {
  std::string name;  // Of a builtin, a composite (it starts with "odml.") or else a custom operator.
  std::vector<int> inputs, outputs;
  Bytes params = {};   // A builtin's struct; zeros follow.
  Bytes options = {};  // Custom options, a composite's attributes or BUCKETIZE's boundaries.
  std::vector<int> intermediates = {};
};

// Every result that no node reads is an output.
// Every model has these as its subgraphs from 1 on, for StableHLO's operators to name: one operator each, or none.
constexpr std::string_view kBodies[] = {"", "ADD", "STABLEHLO_MULTIPLY", "MINIMUM", "STABLEHLO_MAXIMUM"};

struct Model {
  std::vector<ModelTensor> tensors;
  std::vector<ModelNode> nodes;
};

}  // namespace slipstream::fuzz
