// What a damaged or hostile file does to a model. Tensor numbers stay in range, since every host checks those.
#include <algorithm>
#include <bit>

#include "abi/litert_ops.h"
#include "fuzz/host.h"
#include "fuzz/maker.h"
#include "graph/quantized.h"

namespace slipstream::fuzz {
namespace {

using enum DType;

template <class T>
void overwrite(Bytes& bytes, Choices& c, T value) {
  if (bytes.size() < sizeof value) return;
  std::memcpy(&bytes[c.pick(0, std::ssize(bytes) / sizeof value - 1) * sizeof value], &value, sizeof value);
}

void spoil_list(std::vector<int>& values, Choices& c) {
  if (values.empty() || c.one_in(4)) {
    values.resize(c.pick(0, std::ssize(values) + 1));
  } else {
    c.among(values) = c.wild_integer();
  }
}

// A constant mostly keeps as many values as its shape needs, so that it gets past the import.
void fit_values(ModelTensor& tensor, Choices& c) {
  Index count = 1;
  for (const Index extent : tensor.shape) count = std::min(count * std::max<Index>(extent, 0), kMostHostElements);
  if (tensor.role != ModelTensor::result && !tensor.sparse && !c.one_in(8)) {
    tensor.values.resize(byte_size(tensor.type, count));
  }
}

void spoil_shape(ModelTensor& tensor, Choices& c) {
  Dims& shape = tensor.shape;
  if (shape.size() < kMaxRank && (shape.empty() || c.one_in(5))) {
    shape.insert(c.small(0, shape.size()), c.pick(0, 3));
  } else if (c.one_in(5)) {
    shape.erase(c.small(0, shape.size() - 1));
  } else {
    shape[c.pick(0, shape.size() - 1)] = c.one_in(3) ? 0 : c.wild_integer();
  }
  fit_values(tensor, c);
}

void spoil_scales(ModelTensor& tensor, Choices& c) {
  Quantization& quantization = tensor.quantization;
  if (!quantization.varying && !c.one_in(4)) {
    if (c.one_in(3)) {
      quantization.zero_point = c.wild_integer();
    } else {
      quantization.scale = c.wild_real();
    }
    return;
  }
  VaryingScales varying = quantization.varying ? *quantization.varying : VaryingScales{};
  if (varying.scales.empty() || c.one_in(4)) {
    varying.axis = c.small(-1, tensor.shape.size());
    const bool fits = varying.axis >= 0 && varying.axis < tensor.shape.size() && !c.one_in(4);
    varying.scales.resize(fits ? std::clamp<Index>(tensor.shape[varying.axis], 0, 1000) : c.pick(0, 9), 0.01F);
  } else if (c.one_in(4)) {
    varying.zero_points.resize(c.one_in(2) ? varying.scales.size() : c.pick(1, 3), c.wild_integer());
  } else if (c.one_in(4)) {
    varying.block_size = c.wild_integer();
    if (varying.block_size > 0) varying.scales.resize(tensor.values.size() / varying.block_size, 0.01F);
  } else {
    c.among(varying.scales) = c.wild_real();
  }
  quantization.varying = std::make_shared<const VaryingScales>(std::move(varying));
}

void spoil_sparse_form(SparseForm& form, Choices& c) {
  if (form.levels.empty() || c.one_in(4)) {  // A level for blocks.
    form.block_map.push_back(c.small(-1, 4));
    form.order.push_back(static_cast<int>(form.order.size()));
    form.levels.push_back({false, c.wild_integer()});
    return;
  }
  SparseForm::Level& level = c.one_in(2) ? form.levels.back() : c.among(form.levels);
  if (c.one_in(4)) {
    level.is_compressed = c.one_in(2);
    level.dense_size = c.wild_integer();
  } else {
    spoil_list(*c.one_of({&level.segments, &level.indices, &form.order, &form.block_map}), c);
  }
}

void spoil_values(ModelTensor& tensor, Choices& c) {
  if (tensor.sparse) return spoil_sparse_form(*tensor.sparse, c);
  if (tensor.type == f32) return overwrite(tensor.values, c, c.wild_real());
  if (bit_width(tensor.type) != 64) return overwrite(tensor.values, c, c.wild_integer());
  overwrite(tensor.values, c, c.one_of<int64_t>({INT64_MIN, INT64_MAX, int64_t{1} << 32, c.wild_integer()}));
}

// Indices and shapes become 64 bits wide, which has room for wilder values.
void widen_integers(ModelTensor& tensor, Choices& c) {
  std::vector<int64_t> wide(tensor.values.size() / sizeof(int32_t));
  for (size_t i = 0; i < wide.size(); ++i) wide[i] = integer_at(tensor.values.data(), i32, static_cast<Index>(i));
  tensor.type = i64;
  tensor.values = bytes_of(wide.data(), wide.size());
  spoil_values(tensor, c);
}

void spoil_operands(Model& model, ModelNode& node, Choices& c) {
  std::vector<int>& ids = *c.one_of({&node.inputs, &node.inputs, &node.inputs, &node.outputs, &node.intermediates});
  const int other = c.one_in(4) ? -1 : c.small(0, static_cast<int>(model.tensors.size()) - 1);
  if (ids.empty() || c.one_in(6)) {
    ids.push_back(other);
  } else if (c.one_in(6)) {
    ids.pop_back();
  } else {
    c.among(ids) = other;
  }
}

void spoil_options(Bytes& options, Choices& c) {
  switch (c.pick(0, 7)) {
    case 0: {
      const std::string raw = c.bytes(200);
      options.assign(raw.begin(), raw.end());
      return;
    }
    case 1:
      options.erase(options.begin(), options.begin() + c.pick(0, std::ssize(options)));
      return;
    case 2:
    case 3:
      return overwrite(options, c, static_cast<uint8_t>(c.pick(0, 255)));
    case 4:
      return overwrite(options, c, c.wild_real());
    default:
      return overwrite(options, c, c.wild_integer());
  }
}

bool has_window(const ModelNode& node) {
  return node.name.find("CONV") != std::string::npos || node.name.find("POOL") != std::string::npos;
}

}  // namespace

bool spoil(Model& model, Choices& c) {
  if (model.nodes.empty()) return true;
  ModelNode& node = c.among(model.nodes);
  if (!node.options.empty() && !c.one_in(4)) {
    spoil_options(node.options, c);
    return false;
  }
  const std::vector<int>& operands = c.one_in(5) ? node.outputs : node.inputs;
  const int id = operands.empty() ? -1 : c.among(operands);
  ModelTensor& tensor = id >= 0 ? model.tensors[id] : c.among(model.tensors);
  switch (c.pick(0, 13)) {
    case 0:
    case 1:
    case 2:
      node.params.resize(std::max<size_t>(node.params.size(), 4));
      overwrite(node.params, c, c.one_in(6) ? std::bit_cast<int32_t>(c.wild_real()) : c.wild_integer());
      return has_window(node);
    case 3:
    case 4:
      spoil_shape(tensor, c);
      return true;
    case 5:
    case 6:
      spoil_scales(tensor, c);
      return false;
    case 7:
      spoil_operands(model, node, c);
      return false;
    case 8:
      tensor.type = static_cast<DType>(c.pick(0, static_cast<int>(complex64)));
      fit_values(tensor, c);
      return false;
    case 9:
      if (c.one_in(2)) {
        node.name = c.among(abi::kBuiltinNames);
      } else {
        tensor.role = static_cast<ModelTensor::Role>(c.pick(0, ModelTensor::state));
      }
      return false;
    case 10:
      tensor.type == i32 ? widen_integers(tensor, c) : spoil_values(tensor, c);
      return false;
    default:
      spoil_values(tensor, c);
      return tensor.type == i32 && !has_window(node) && tensor.values.size() <= 2 * kMaxRank * sizeof(int32_t) &&
             node.name != "FULLY_CONNECTED";
  }
}

}  // namespace slipstream::fuzz
