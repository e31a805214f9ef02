#pragma once

#include <memory>
#include <vector>

#include "base/buffer.h"
#include "graph/dims.h"
#include "graph/types.h"

namespace slipstream {

// The immutable, dense value of a tensor. Tensors of different shapes may share one, and packed weights are
// remembered by its identity.
//
// A float32 constant may be stored more narrowly (float16, or quantised integers), which is how a DEQUANTIZE of
// weights is resolved. Code that packs weights reads `stored()`; all other code calls `data()`.
class Constant {
 public:
  struct Stored {
    const void* data;  // Aligned for its type, no more.
    DType type;
    Dims shape;
    Quantization quantization = {};  // Matters only when `type` is narrower than the constant's.
  };

  // The memory must outlive the constant. It is copied only if misaligned.
  static std::shared_ptr<const Constant> borrowing(const void* data, DType type, const Dims& shape);
  static std::shared_ptr<const Constant> owning(Buffer data, DType type, const Dims& shape);
  static std::shared_ptr<const Constant> copying(const void* data, DType type, const Dims& shape);
  // The float32 values that `narrow` stands for.
  static std::shared_ptr<const Constant> widening(std::shared_ptr<const Constant> narrow, const Dims& shape,
                                                  const Quantization& quantization);

  DType type() const { return type_; }
  Index count() const { return elements(stored_.shape); }
  const Stored& stored() const { return stored_; }

  // The values as `type()`. A narrow constant is widened at the first call, and the result kept.
  const void* data() const;
  template <class T>
  const T* as() const {
    return static_cast<const T*>(data());
  }

  // The values of an integer or bool constant, whatever its width.
  std::vector<Index> integers() const;

 private:
  Constant(Stored stored, DType type) : stored_(std::move(stored)), type_(type) {}

  Stored stored_;
  DType type_;
  std::shared_ptr<const Constant> narrow_;
  mutable Buffer memory_;
};

using ConstantPtr = std::shared_ptr<const Constant>;

// One element of an array of any integer type, int4 included.
Index integer_at(const void* data, DType type, Index position);

// Writes the real numbers that `count` stored elements stand for, starting at `first`.
void widen_to_float(const Constant::Stored& stored, Index first, Index count, float* out);

}  // namespace slipstream
