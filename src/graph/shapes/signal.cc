#include <bit>

#include "graph/shapes/shaping.h"

namespace slipstream::shapes {
namespace {

void infer(Shaping& s, ops::RealFft& op) {
  Dims shape = s.shape();
  const Dims lengths = s.dims(1);
  require(shape.size() >= 2, "the input must have at least 2 axes, but its shape is ", shape);
  require(lengths.size() == 2, "the transform needs 2 lengths, not ", lengths);
  for (const Index length : lengths) {
    require(length > 0 && std::has_single_bit(static_cast<uint64_t>(length)), "a length of ", length,
            " is not a power of two");
  }
  op = {lengths[0], lengths[1]};
  shape[shape.size() - 2] = op.height;
  shape.back() = op.width / 2 + 1;
  s.set_shape(shape);
}

void infer(Shaping& s, ops::Hadamard& op) {
  const Dims shape = s.shape();
  require(!shape.empty() && shape.back() % op.size == 0, "transforms of size ", op.size,
          " do not divide the last axis of ", shape);
  s.set_shape(shape);
}

constexpr Rule kSignalRules[] = {rule<ops::RealFft, infer>(1), rule<ops::Hadamard, infer>()};

}  // namespace

std::span<const Rule> signal_rules() { return kSignalRules; }

}  // namespace slipstream::shapes
