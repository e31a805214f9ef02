// Signal processing.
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

constexpr Rule kSignalRules[] = {{"RFFT2D", 1, real_fft}};

}  // namespace

std::span<const Rule> signal_rules() { return kSignalRules; }

}  // namespace slipstream::litert
