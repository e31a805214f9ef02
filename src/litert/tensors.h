// From the host's tensors to ours.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>

#include "litert/host.h"

namespace slipstream::litert {

// Gives one Constant to all tensors of an interpreter that mean the same by the same memory, so that signatures share
// their packed weights.
class ConstantPool {
 public:
  // `source` is the model's data, or the Constant that this one is made from.
  ConstantPtr get(const void* source, const Tensor& meaning, const std::function<ConstantPtr()>& make);

 private:
  struct Entry {
    DType type;
    Dims shape;
    Quantization quantization;
    std::weak_ptr<const Constant> constant;
  };
  std::unordered_multimap<const void*, Entry> entries_;
};

// Nothing for strings, resources and other types that no back end has.
std::optional<DType> to_dtype(abi::TensorType type);

// Sparse constants come out dense. Throws an Error that says what is wrong with the tensor.
Tensor import_tensor(Host& host, int index, ConstantPool& pool);

}  // namespace slipstream::litert
