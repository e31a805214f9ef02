// Every elementwise function: its name, its number of operands, its rough cost in cycles a vector, and its formula over
// the `Operands` of isa/elementwise.cc. Whoever includes this defines SLIPSTREAM_FUNCTION to take what it needs.
//
// A function that is named like a kind of ops::Unary, ops::Binary or ops::Compare is that operator's kernel in CpuAcc.

SLIPSTREAM_FUNCTION(clamp, 1, 2, x.bounded(x.a))
SLIPSTREAM_FUNCTION(abs, 1, 2, abs(x.a))
SLIPSTREAM_FUNCTION(neg, 1, 2, -x.a)
SLIPSTREAM_FUNCTION(sign, 1, 2, truth(x.a > 0) - truth(x.a < 0))
SLIPSTREAM_FUNCTION(square, 1, 2, x.a * x.a)
SLIPSTREAM_FUNCTION(sqrt, 1, 2, sqrt(x.a))
SLIPSTREAM_FUNCTION(rsqrt, 1, 2, 1.0F / sqrt(x.a))
SLIPSTREAM_FUNCTION(exp, 1, 10, exp(x.a))
SLIPSTREAM_FUNCTION(log, 1, 10, log(x.a))
SLIPSTREAM_FUNCTION(sin, 1, 10, sine<0>(x))
SLIPSTREAM_FUNCTION(cos, 1, 10, sine<1>(x))
SLIPSTREAM_FUNCTION(floor, 1, 2, floor(x.a))
SLIPSTREAM_FUNCTION(ceil, 1, 2, -floor(-x.a))
SLIPSTREAM_FUNCTION(round, 1, 2, round_even(x.a))
SLIPSTREAM_FUNCTION(logistic, 1, 10, logistic(x.a))
SLIPSTREAM_FUNCTION(silu, 1, 10, silu(x.a))
SLIPSTREAM_FUNCTION(mish, 1, 10, mish(x.a))
SLIPSTREAM_FUNCTION(tanh, 1, 10, tanh(x.a))
SLIPSTREAM_FUNCTION(elu, 1, 10, x.a < 0 ? expm1_within_range(clamp(x.a, splat(-80.0F), F32{})) : x.a)
SLIPSTREAM_FUNCTION(gelu, 1, 10, gelu(x.a))
SLIPSTREAM_FUNCTION(gelu_tanh, 1, 10, gelu_tanh(x.a))
SLIPSTREAM_FUNCTION(hard_swish, 1, 2, hard_swish(x.a))
SLIPSTREAM_FUNCTION(logical_not, 1, 2, truth(x.a == 0))
SLIPSTREAM_FUNCTION(is_nonzero, 1, 2, truth(x.a != 0))
SLIPSTREAM_FUNCTION(leaky_relu, 1, 2, prelu(x.a, x.alpha))
// Rounds a x alpha to a whole number within the bounds, and multiplies that by beta.
SLIPSTREAM_FUNCTION(requantize, 1, 2, round_even(x.bounded(x.a * x.alpha)) * x.beta)
SLIPSTREAM_FUNCTION(round_to_half, 1, 2, nearest_half(x.a))
// Rounds to the nearest of the steps of beta that lead up from the lower bound, a tie upwards. Alpha is 1 / beta.
SLIPSTREAM_FUNCTION(fake_quant, 1, 5, round_up_from_half((x.bounded(x.a) - x.min) * x.alpha) * x.beta + x.min)

// From here to squared_difference is plain arithmetic.
SLIPSTREAM_FUNCTION(add, 2, 2, x.bounded(x.a + x.b))
SLIPSTREAM_FUNCTION(sub, 2, 2, x.bounded(x.a - x.b))
SLIPSTREAM_FUNCTION(mul, 2, 2, x.bounded(x.a * x.b))
SLIPSTREAM_FUNCTION(div, 2, 2, x.bounded(x.a / x.b))
SLIPSTREAM_FUNCTION(min, 2, 2, minimum(x.a, x.b))
SLIPSTREAM_FUNCTION(max, 2, 2, maximum(x.a, x.b))
SLIPSTREAM_FUNCTION(squared_difference, 2, 2, (x.a - x.b) * (x.a - x.b))
SLIPSTREAM_FUNCTION(prelu, 2, 2, prelu(x.a, x.b))
SLIPSTREAM_FUNCTION(pow, 2, 60, power(x))
SLIPSTREAM_FUNCTION(atan2, 2, 15, atan2(x.a, x.b))
SLIPSTREAM_FUNCTION(floor_div, 2, 40, by_lane(x, [](float a, float b) { return static_cast<float>(whole_quotient(a, b)); }))
SLIPSTREAM_FUNCTION(floor_mod, 2, 60, by_lane(x, [](float a, float b) { return floor_remainder(a, b); }))
SLIPSTREAM_FUNCTION(equal, 2, 2, truth(x.a == x.b))
SLIPSTREAM_FUNCTION(not_equal, 2, 2, truth(x.a != x.b))
SLIPSTREAM_FUNCTION(less, 2, 2, truth(x.a < x.b))
SLIPSTREAM_FUNCTION(less_equal, 2, 2, truth(x.a <= x.b))

SLIPSTREAM_FUNCTION(select, 3, 2, x.a != 0 ? x.b : x.c)

// LiteRT's 8-bit arithmetic, bit for bit, on the whole numbers a x alpha and b x beta. The first multiplier gives the
// result's steps, which are kept within the bounds and multiplied by `step`. In a sum, the other multipliers take the
// operands, times 2^kFixedSumBits, to one scale.
SLIPSTREAM_FUNCTION(fixed_rescale, 1, 2, x.rescaled(x.whole_a()))
SLIPSTREAM_FUNCTION(fixed_mul, 2, 10, x.rescaled(x.whole_a() * x.whole_b()))
SLIPSTREAM_FUNCTION(fixed_add, 2, 10, x.rescaled(x.term(x.whole_a(), 1) + x.term(x.whole_b(), 2)))
SLIPSTREAM_FUNCTION(fixed_sub, 2, 10, x.rescaled(x.term(x.whole_a(), 1) - x.term(x.whole_b(), 2)))
SLIPSTREAM_FUNCTION(fixed_hard_swish, 1, 2,
                    x.real(fixed::hard_swish(x.whole_a(), x.arguments.multipliers[0], x.arguments.multipliers[1])))

#undef SLIPSTREAM_FUNCTION
