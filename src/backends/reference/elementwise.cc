#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "backends/reference/kernel.h"

namespace slipstream::reference {
namespace {

using ops::Binary;
using ops::Compare;
using ops::Unary;
using Complex = std::complex<float>;

// Integer arithmetic wraps around, which C++ defines only for unsigned types.
uint64_t bits(Index value) { return static_cast<uint64_t>(value); }
Index wrapped(uint64_t value) { return static_cast<Index>(value); }

Index clamp_integer(Index value, const ops::Clamp& bounds) {
  const auto real = static_cast<double>(value);
  return real < bounds.min || real > bounds.max ? static_cast<Index>(clamp(real, bounds)) : value;
}

double apply(const Unary& op, double x) {
  switch (op.kind) {
    case Unary::abs:
      return std::abs(x);
    case Unary::neg:
      return -x;
    case Unary::sign:
      return static_cast<int>(x > 0) - static_cast<int>(x < 0);
    case Unary::square:
      return x * x;
    case Unary::sqrt:
      return std::sqrt(x);
    case Unary::rsqrt:
      return 1 / std::sqrt(x);
    case Unary::cbrt:
      return std::cbrt(x);
    case Unary::exp:
      return std::exp(x);
    case Unary::log:
      return std::log(x);
    case Unary::sin:
      return std::sin(x);
    case Unary::cos:
      return std::cos(x);
    case Unary::floor:
      return std::floor(x);
    case Unary::ceil:
      return std::ceil(x);
    case Unary::round:
      return std::nearbyint(x);
    case Unary::logistic:
      return 1 / (1 + std::exp(-x));
    case Unary::tanh:
      return std::tanh(x);
    case Unary::elu:
      return x < 0 ? std::expm1(x) : x;
    case Unary::gelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Unary::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Unary::hard_swish:
      return x * clamp(x + 3, {0, 6}) / 6;
    case Unary::leaky_relu:
      return x > 0 ? x : x * op.alpha;
    case Unary::logical_not:
      return x == 0 ? 1 : 0;
    default:
      fail("this function needs complex numbers");
  }
}

Index apply(const Unary& op, Index x) {
  if (op.kind == Unary::neg || (op.kind == Unary::abs && x < 0)) return wrapped(-bits(x));
  if (op.kind == Unary::square) return wrapped(bits(x) * bits(x));
  return op.kind == Unary::abs ? x : static_cast<Index>(apply(op, static_cast<double>(x)));
}

double apply(const Unary& op, Complex x) {
  if (op.kind == Unary::complex_abs) return std::hypot(static_cast<double>(x.real()), static_cast<double>(x.imag()));
  return op.kind == Unary::real ? x.real() : x.imag();
}

template <class T>
T with_sign_of(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

double apply(Binary::Kind kind, double a, double b) {
  switch (kind) {
    case Binary::add:
      return a + b;
    case Binary::sub:
      return a - b;
    case Binary::mul:
      return a * b;
    case Binary::div:
      return a / b;
    case Binary::min:
      return a < b || std::isnan(a) ? a : b;
    case Binary::max:
      return a > b || std::isnan(a) ? a : b;
    case Binary::pow:
      return std::pow(a, b);
    case Binary::squared_difference:
      return (a - b) * (a - b);
    case Binary::floor_div:
      return std::floor(a / b);
    case Binary::floor_mod:
      return with_sign_of(std::fmod(a, b), b);
    case Binary::remainder:
      return std::fmod(a, b);
    case Binary::atan2:
      return std::atan2(a, b);
    case Binary::prelu:
      return a >= 0 ? a : a * b;
    default:
      fail("this operation needs integers");
  }
}

Index power(Index base, Index exponent) {
  require(exponent >= 0, "an integer cannot be raised to the negative power ", exponent);
  uint64_t result = 1;
  for (uint64_t factor = bits(base); exponent > 0; exponent /= 2, factor *= factor) {
    if (exponent % 2 == 1) result *= factor;
  }
  return wrapped(result);
}

Index divide(Binary::Kind kind, Index a, Index b) {
  require(b != 0, "integer division by zero");
  const Index quotient = b == -1 ? wrapped(-bits(a)) : a / b;  // The least integer over -1 would trap.
  const Index remainder = b == -1 ? 0 : a % b;
  if (kind == Binary::div) return quotient;
  if (kind == Binary::remainder) return remainder;
  if (kind == Binary::floor_mod) return with_sign_of(remainder, b);
  return with_sign_of(remainder, b) == remainder ? quotient : quotient - 1;
}

Index apply(Binary::Kind kind, Index a, Index b, Index width) {
  switch (kind) {
    case Binary::add:
      return wrapped(bits(a) + bits(b));
    case Binary::sub:
      return wrapped(bits(a) - bits(b));
    case Binary::mul:
      return wrapped(bits(a) * bits(b));
    case Binary::div:
    case Binary::floor_div:
    case Binary::floor_mod:
    case Binary::remainder:
      return divide(kind, a, b);
    case Binary::min:
      return std::min(a, b);
    case Binary::max:
      return std::max(a, b);
    case Binary::pow:
      return power(a, b);
    case Binary::squared_difference:
      return power(wrapped(bits(a) - bits(b)), 2);
    case Binary::prelu:
      return a >= 0 ? a : wrapped(bits(a) * bits(b));
    case Binary::bitwise_and:
      return a & b;
    case Binary::bitwise_or:
      return a | b;
    case Binary::bitwise_xor:
      return a ^ b;
    case Binary::shift_left:
      return b >= 0 && b < width ? wrapped(bits(a) << b) : 0;
    case Binary::shift_right:
      return a >> std::clamp<Index>(b, 0, width - 1);
    default:
      fail("this operation needs real numbers");
  }
}

template <class T>
bool apply(Compare::Kind kind, T a, T b) {
  switch (kind) {
    case Compare::equal:
      return a == b;
    case Compare::not_equal:
      return a != b;
    case Compare::less:
      return a < b;
    case Compare::less_equal:
      return a <= b;
    case Compare::greater:
      return a > b;
    default:
      return a >= b;
  }
}

// An input in the output's shape.
Reals reals(const Operands& o, size_t input) {
  return broadcast_to(read_reals(o.in(input)), o.in(input).shape, o.out().shape);
}
Integers integers(const Operands& o, size_t input) {
  return broadcast_to(read_integers(o.in(input)), o.in(input).shape, o.out().shape);
}
Integers offsets(const Operands& o, size_t input) {
  return strided_offsets(o.out().shape, broadcast_strides(o.in(input).shape, o.out().shape));
}

void run(const ops::Clamp& op, const Operands& o) {
  if (o.in().is_exact()) {
    Integers values = read_integers(o.in());
    for (Index& value : values) value = clamp_integer(value, op);
    return write_integers(o.out(), values);
  }
  Reals values = read_reals(o.in());
  for (double& value : values) value = clamp(value, op);
  write_reals(o.out(), values);
}

void run(const Unary& op, const Operands& o) {
  if (o.in().is_exact()) {
    Integers values = read_integers(o.in());
    for (Index& value : values) value = apply(op, value);
    return write_integers(o.out(), values);
  }
  Reals values = read_reals(o.in());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = o.in().type == DType::complex64 ? apply(op, o.in().as<Complex>()[i]) : apply(op, values[i]);
  }
  write_reals(o.out(), values);
}

void multiply_complex(const Operands& o) {
  const Integers a = offsets(o, 0), b = offsets(o, 1);
  for (size_t i = 0; i < a.size(); ++i) {
    o.out().as<Complex>()[i] = o.in(0).as<Complex>()[a[i]] * o.in(1).as<Complex>()[b[i]];
  }
}

void run(const Binary& op, const Operands& o) {
  if (o.out().type == DType::complex64) {
    require(op.kind == Binary::mul, "complex numbers can only be multiplied");
    return multiply_complex(o);
  }
  if (o.out().is_exact()) {
    Integers a = integers(o, 0);
    const Integers b = integers(o, 1);
    const int width = bit_width(o.out().type);
    for (size_t i = 0; i < a.size(); ++i) a[i] = apply(op.kind, a[i], b[i], width);
    write_integers(o.out(), a);
    return run(op.activation, {o.outputs, o.outputs});  // On the results as they have wrapped around.
  }
  Reals a = reals(o, 0);
  const Reals b = reals(o, 1);
  for (size_t i = 0; i < a.size(); ++i) a[i] = clamp(apply(op.kind, a[i], b[i]), op.activation);
  write_reals(o.out(), a);
}

void run(const Compare& op, const Operands& o) {
  const auto compare = [&](const auto& a, const auto& b) {
    for (size_t i = 0; i < a.size(); ++i) o.out().as<bool>()[i] = apply(op.kind, a[i], b[i]);
  };
  if (o.in().is_exact()) return compare(integers(o, 0), integers(o, 1));
  // Quantised numbers that DEQUANTIZE makes the same float are equal, though their scales' last bits may differ.
  const auto operand = [&](size_t input) {
    Reals values = reals(o, input);
    if (!o.in(input).quantization) return values;
    for (double& value : values) value = static_cast<float>(value);
    return values;
  };
  compare(operand(0), operand(1));
}

void run(const ops::Select& op, const Operands& o) {
  Dims condition_shape = o.in(0).shape;
  while (op.condition_picks_rows && condition_shape.size() < o.out().shape.size()) condition_shape.push_back(1);
  const Integers condition = broadcast_to(read_integers(o.in(0)), condition_shape, o.out().shape);
  Integers a = offsets(o, 1), b = offsets(o, 2);
  for (size_t i = 0; i < condition.size(); ++i) (condition[i] != 0 ? b : a)[i] = -1;
  copy_runs(o.in(1), a, 1, o.out());
  copy_runs(o.in(2), b, 1, o.out());
}

void run(const ops::Cast& /*op*/, const Operands& o) {
  if (o.in().type == o.out().type) return copy_runs(o.in(), {0}, o.in().count(), o.out());
  if (is_floating(o.in().type) || o.in().type == DType::complex64) return write_stored(o.out(), read_stored(o.in()));
  write_integers(o.out(), read_integers(o.in()));
}

void run(const ops::Convert& /*op*/, const Operands& o) { quantize(o.out(), dequantize(o.in())); }

// In float, as training did it: a result on the other side of a tie would be a whole step away.
void run(const ops::FakeQuant& op, const Operands& o) {
  const auto last = static_cast<float>((1 << op.bits) - 1);
  const float step = (op.max - op.min) / last;
  const float zero = std::round(std::clamp(-op.min / step, 0.0F, last));
  const ops::Clamp grid = {-zero * step, (last - zero) * step};
  Reals values = read_reals(o.in());
  for (double& value : values) {
    value = std::round((static_cast<float>(clamp(value, grid)) - grid.min) * (1 / step)) * step + grid.min;
  }
  write_reals(o.out(), values);
}

void run(const ops::Bucketize& /*op*/, const Operands& o) {
  const Reals boundaries = read_reals(o.in(1));
  Integers buckets;
  for (const double value : read_reals(o.in(0))) {
    buckets.push_back(std::upper_bound(boundaries.begin(), boundaries.end(), value) - boundaries.begin());
  }
  write_integers(o.out(), buckets);
}

constexpr Kernel kElementwiseKernels[] = {
    kernel<ops::Clamp, run>("clamp"),
    kernel<Unary, run>("unary"),
    kernel<Binary, run>("binary"),
    kernel<Compare, run>("compare"),
    kernel<ops::Select, run>("select"),
    kernel<ops::Cast, run>("cast"),
    kernel<ops::Convert, run>("convert"),
    kernel<ops::FakeQuant, run>("fake_quant"),
    kernel<ops::Bucketize, run>("bucketize"),
};

}  // namespace

std::span<const Kernel> elementwise_kernels() { return kElementwiseKernels; }

}  // namespace slipstream::reference
