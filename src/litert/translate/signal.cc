// Signal processing.
#include <bit>
#include <cmath>

#include "litert/translate/flex_map.h"
#include "litert/translate/translation.h"

namespace slipstream::litert {
namespace {

void real_fft(Translation& t) {
  t.expect(2);
  t.allow(t.in(0), {DType::f32});
  t.allow(t.in(1), {DType::i32});
  t.allow(t.out(), {DType::complex64});
  t.emit(ops::RealFft{});
}

// LiteRT's kernel ignores the attribute with random signs, which the quantiser fills with ones.
void hadamard_rotation(Translation& t) {
  t.expect(1);
  for (const TensorId id : {t.in(), t.out()}) t.allow(id, {DType::f32});
  require(t.input().shape.size() == 2 || t.input().shape.size() == 3, "its input has neither 2 nor 3 axes");
  const Index size = FlexMap(t.host.custom_options).integer("hadamard_size").value_or(0);
  require(size > 0 && std::has_single_bit(static_cast<uint64_t>(size)), "its size, ", size, ", is not a power of two");
  t.emit(ops::Hadamard{size, static_cast<float>(1 / std::sqrt(size))});
}

constexpr Rule kSignalRules[] = {
    {"RFFT2D", 1, real_fft},
    {"aeq.hadamard_rotation", 1, hadamard_rotation, Rule::custom},
};

}  // namespace

std::span<const Rule> signal_rules() { return kSignalRules; }

}  // namespace slipstream::litert
