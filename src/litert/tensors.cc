#include "litert/tensors.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "graph/limits.h"
#include "litert/sparse.h"

namespace slipstream::litert {
namespace {

bool same_values(const Quantization& a, const Quantization& b) {
  if (!a.varying || !b.varying) return a == b;
  const VaryingScales &x = *a.varying, &y = *b.varying;
  return x.axis == y.axis && x.block_size == y.block_size && x.count() == y.count() && x.bytes() == y.bytes() &&
         x.zero_points == y.zero_points;
}

void check_zero_point(int32_t zero_point, DType type) {
  const IntegerRange range = integer_range(type);
  require(zero_point >= range.min && zero_point <= range.max, "its zero point ", zero_point, " does not fit ", type);
}

void check_scale(float scale) { require(std::isfinite(scale) && scale >= 0, "it has the scale ", scale); }

Quantization per_tensor(float scale, int32_t zero_point, DType type) {
  check_scale(scale);
  if (scale == 0) return {};
  check_zero_point(zero_point, type);
  return {scale, zero_point};
}

Quantization with_varying(VaryingScales varying) {
  const int32_t zero_point = varying.zero_points.empty() ? 0 : varying.zero_points[0];
  const float scale = varying.at(0);
  return {scale, zero_point, std::make_shared<const VaryingScales>(std::move(varying))};
}

Quantization affine(const abi::AffineQuantization& params, const Tensor& tensor) {
  const std::span<const float> scales = abi::items(params.scales);
  const std::span<const int> zero_points = abi::items(params.zero_points);
  if (scales.empty()) return {};
  if (scales.size() == 1) return per_tensor(scales[0], zero_points.empty() ? 0 : zero_points[0], tensor.type);

  VaryingScales varying{{scales.begin(), scales.end()}, {}};
  // Old converters gave a bias the axis of its filter.
  varying.axis = tensor.shape.size() == 1 ? 0 : normalized_axis(params.axis, tensor.shape.size());
  require(std::ssize(scales) == tensor.shape[varying.axis], "it has ", scales.size(), " scales for axis ", varying.axis,
          " of ", tensor.shape);
  require(zero_points.size() <= 1 || zero_points.size() == scales.size(), "it has ", zero_points.size(),
          " zero points for ", scales.size(), " scales");
  for (const float scale : scales) check_scale(scale);
  if (std::any_of(zero_points.begin(), zero_points.end(), [](int zero_point) { return zero_point != 0; })) {
    for (const int zero_point : zero_points) check_zero_point(zero_point, tensor.type);
    varying.zero_points.assign(zero_points.begin(), zero_points.end());
    varying.zero_points.resize(scales.size(), zero_points[0]);
  }
  return with_varying(std::move(varying));
}

// Models without zero points leave their tensor's number at -1, or at 0, where any other tensor may be.
bool has_zero_points(Host& host, const abi::BlockwiseQuantization& params) {
  if (params.zero_points <= 0 || params.zero_points >= host.tensor_count()) return false;
  const HostTensor zero_points = host.tensor(params.zero_points);
  if (zero_points.allocation != abi::Allocation::read_only || zero_points.data == nullptr) return true;
  const auto* bytes = static_cast<const char*>(zero_points.data);
  return std::any_of(bytes, bytes + zero_points.bytes, [](char byte) { return byte != 0; });
}

Quantization blockwise(Host& host, const abi::BlockwiseQuantization& params, const Tensor& tensor) {
  require(params.block_size > 0 && tensor.count() > 0 && !tensor.shape.empty() &&
              tensor.shape.back() % params.block_size == 0,
          "blocks of ", params.block_size, " do not divide the last axis of ", tensor.shape);
  require(params.scales >= 0 && params.scales < host.tensor_count(), "the tensor of its scales is missing");
  require(!has_zero_points(host, params), "blocks with zero points are not supported");
  const HostTensor scales = host.tensor(params.scales);
  const DType type = scales.type == abi::TensorType::f16 ? DType::f16 : DType::f32;
  const Index count = tensor.count() / params.block_size;
  require(scales.allocation == abi::Allocation::read_only && to_dtype(scales.type) == type && scales.data != nullptr &&
              static_cast<Index>(scales.bytes) == byte_size(type, count),
          "its blocks need ", count, " constant float scales");

  VaryingScales varying{{}, {}, tensor.shape.size() - 1, params.block_size};
  if (type == DType::f16 && reinterpret_cast<uintptr_t>(scales.data) % alignof(Half) == 0) {
    varying.halves = {static_cast<const Half*>(scales.data), static_cast<size_t>(count)};
  } else {
    varying.scales.resize(count);
    widen_to_float(Constant::borrowing(scales.data, type, {count})->stored(), 0, count, varying.scales.data());
  }
  for (Index i = 0; i < count; ++i) {
    const float scale = varying.at(i);
    require(std::isfinite(scale), "it has the scale ", scale);
  }
  return with_varying(std::move(varying));
}

Quantization import_quantization(Host& host, const HostTensor& source, const Tensor& tensor) {
  if (is_floating(tensor.type) || tensor.type == DType::complex64 || tensor.type == DType::boolean) return {};
  const auto& [kind, params] = source.quantization;
  if (kind == abi::Quantization::none || params == nullptr) {
    return per_tensor(source.per_tensor.scale, source.per_tensor.zero_point, tensor.type);
  }
  if (kind == abi::Quantization::affine) return affine(*static_cast<const abi::AffineQuantization*>(params), tensor);
  require(kind == abi::Quantization::blockwise, "its kind of quantisation is not supported");
  return blockwise(host, *static_cast<const abi::BlockwiseQuantization*>(params), tensor);
}

ConstantPtr import_constant(const HostTensor& source, const Tensor& tensor, ConstantPool& pool) {
  const auto bytes = source.data != nullptr ? static_cast<Index>(source.bytes) : 0;
  // The same stored values can be spread out in different ways, so these are not pooled.
  if (source.sparsity != nullptr) return densify(*source.sparsity, source.data, bytes, tensor.type, tensor.shape);
  require(bytes >= tensor.bytes(), "it holds ", bytes, " bytes, too few for ", tensor.type, tensor.shape);
  if (tensor.bytes() == 0) return Constant::owning(Buffer(0), tensor.type, tensor.shape);
  return pool.get(source.data, tensor, [&] { return Constant::borrowing(source.data, tensor.type, tensor.shape); });
}

std::string name_of_foreign(abi::TensorType type) {
  if (type == abi::TensorType::string) return "string";
  if (type == abi::TensorType::resource) return "resource";
  if (type == abi::TensorType::variant) return "variant";
  return text("number ", static_cast<int>(type));
}

Tensor convert(Host& host, int index, const HostTensor& source, ConstantPool& pool) {
  const std::optional<DType> type = to_dtype(source.type);
  if (!type) fail("its type (", name_of_foreign(source.type), ") is not supported");
  require(source.allocation <= abi::Allocation::custom, "it is not in the processor's memory");
  Tensor tensor{*type, host.shape(index)};
  check_shape(tensor.shape);
  tensor.quantization = import_quantization(host, source, tensor);
  tensor.is_state = source.is_variable;
  if (source.allocation == abi::Allocation::read_only) {
    require(!source.is_variable, "it is both constant and variable");
    tensor.constant = import_constant(source, tensor, pool);
  } else {
    require(source.sparsity == nullptr, "it is sparse but not constant");
    require(tensor.type != DType::i2, "it is int2 but not constant");
  }
  return tensor;
}

}  // namespace

ConstantPtr ConstantPool::get(const void* source, const Tensor& meaning, const std::function<ConstantPtr()>& make) {
  for (auto [at, end] = entries_.equal_range(source); at != end;) {
    const Entry& entry = at->second;
    ConstantPtr constant = entry.constant.lock();
    if (constant && entry.type == meaning.type && entry.shape == meaning.shape &&
        same_values(entry.quantization, meaning.quantization)) {
      return constant;
    }
    at = constant ? std::next(at) : entries_.erase(at);
  }
  ConstantPtr constant = make();
  entries_.emplace(source, Entry{meaning.type, meaning.shape, meaning.quantization, constant});
  return constant;
}

std::optional<DType> to_dtype(abi::TensorType type) {
  using Host = abi::TensorType;
  constexpr std::pair<Host, DType> kTypes[] = {{Host::f32, DType::f32}, {Host::i8, DType::i8},
                                               {Host::u8, DType::u8},   {Host::i32, DType::i32},
                                               {Host::f16, DType::f16}, {Host::i16, DType::i16},
                                               {Host::i64, DType::i64}, {Host::boolean, DType::boolean},
                                               {Host::i4, DType::i4},   {Host::f64, DType::f64},
                                               {Host::u16, DType::u16}, {Host::u32, DType::u32},
                                               {Host::u64, DType::u64}, {Host::complex64, DType::complex64},
                                               {Host::i2, DType::i2}};
  for (const auto& [theirs, ours] : kTypes) {
    if (theirs == type) return ours;
  }
  return std::nullopt;
}

Tensor import_tensor(Host& host, int index, ConstantPool& pool) {
  const HostTensor source = host.tensor(index);
  try {
    return convert(host, index, source, pool);
  } catch (const Error& error) {
    fail("tensor ", index, " '", source.name, "' cannot be used: ", error.what());
  }
}

}  // namespace slipstream::litert
