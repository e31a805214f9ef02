// Operators whose every result depends on one element of each input. Inputs broadcast as in NumPy.
// On quantised tensors they act on the real numbers that the integers stand for.
#pragma once

#include <limits>

namespace slipstream::ops {

// x -> y. Also the fused activation of other operators.
struct Clamp {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();

  friend bool operator==(const Clamp&, const Clamp&) = default;
};

// x -> y
struct Unary {
  enum Kind {
    abs,
    neg,
    sign,
    square,
    sqrt,
    rsqrt,
    cbrt,
    exp,
    log,
    sin,
    cos,
    floor,
    ceil,
    round,
    logistic,
    tanh,
    elu,
    gelu,
    gelu_tanh,
    hard_swish,
    leaky_relu,
    logical_not,
    real,
    imag,
    complex_abs,
  };
  Kind kind;
  float alpha = 0;  // leaky_relu's slope.
};

// a, b -> y
struct Binary {
  enum Kind {
    add,
    sub,
    mul,
    div,
    min,
    max,
    pow,
    squared_difference,
    floor_div,
    floor_mod,
    remainder,
    atan2,
    prelu,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    shift_left,
    shift_right,  // `and` and `or` serve bool too.
  };
  Kind kind;
  Clamp activation = {};
};

// a, b -> bool
struct Compare {
  enum Kind { equal, not_equal, less, less_equal, greater, greater_equal };
  Kind kind;
};

// condition, a, b -> y
struct Select {
  bool condition_picks_rows = false;  // A condition of rank 1 runs along the first axis, not the last.
};

// x -> y. Converts the stored numbers as C does, ignoring any quantisation.
struct Cast {};

// x -> y. The same real numbers in the output's type and quantisation: quantise, dequantise or requantise.
struct Convert {};

// x -> y. Rounds floats to a grid of 2^bits values over about [min, max].
struct FakeQuant {
  float min, max;
  int bits;
};

// x, boundaries -> int32. How many of the sorted boundaries are at or below x.
struct Bucketize {};

}  // namespace slipstream::ops
