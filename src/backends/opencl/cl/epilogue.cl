// The elementwise stages that follow a kernel's own work, and the store of their result (epilogue.h).
// A result is seen as rows of CHANNELS. Quantised numbers are held as steps from their zero point.

#define OPERANDS Source operand0, Source operand1, Source operand2, Source operand3, Source operand4, Source operand5
#define FINISH(value, row, channel, count) \
  finish(p, y, operand0, operand1, operand2, operand3, operand4, operand5, value, row, channel, count)

INLINE int4 saturate16(int4 value) { return clamp(value, (int4)(-32768), (int4)32767); }
INLINE int4 multiply16(int4 a, int4 b) { return saturate16((a * b + (1 << 14)) >> 15); }

// x times a 16-bit gate, as LiteRT computes it.
INLINE int4 fixed_hard_swish(int4 x, int to_gate, int gate_exponent, int to_output, int output_exponent) {
  const int4 fine = x * 128;
  int4 gate = multiply16(saturate16(fine * (1 << max(gate_exponent - 1, 0))), to_gate);
  gate = gate_exponent > 0 ? saturate16(2 * gate) : shift_rounding(gate, -gate_exponent);
  const int4 gated = (gate + 32768) / 2 * multiply16(fine, to_output) / 32768;
  return output_exponent > 0 ? gated * (1 << output_exponent) : shift_rounding(gated, -output_exponent);
}

INLINE int4 apply_fixed(Table p, int i, int4 a, int4 b) {
  int4 value = a;
  switch (STAGE_FUNCTION(i)) {
    case FIXED_HARD_SWISH:
      return fixed_hard_swish(a, STAGE_MULTIPLIER_A(i), STAGE_EXPONENT_A(i), STAGE_MULTIPLIER(i), STAGE_EXPONENT(i));
    case FIXED_MUL:
      value = a * b;
      break;
    case FIXED_ADD:
    case FIXED_SUB:
      a = rescale(a * (1 << 20), STAGE_MULTIPLIER_A(i), STAGE_EXPONENT_A(i));
      b = rescale(b * (1 << 20), STAGE_MULTIPLIER_B(i), STAGE_EXPONENT_B(i));
      value = STAGE_FUNCTION(i) == FIXED_ADD ? a + b : a - b;
      break;
  }
  return rescale(value, STAGE_MULTIPLIER(i), STAGE_EXPONENT(i));
}

INLINE float4 truth(int4 mask) { return convert_float4(-mask); }

INLINE float4 apply(int function, float4 a, float4 b, float4 c, float alpha) {
  switch (function) {
    case ABS: return fabs(a);
    case NEG: return -a;
    case SIGN: return truth(a > 0.0f) - truth(a < 0.0f);
    case SQUARE: return a * a;
    case SQRT: return sqrt(a);
    case RSQRT: return rsqrt(a);
    case EXP: return exp(a);
    case LOG: return log(a);
    case SIN: return sin(a);
    case COS: return cos(a);
    case FLOOR: return floor(a);
    case CEIL: return ceil(a);
    case ROUND: return rint(a);
    case LOGISTIC: return 1.0f / (1.0f + exp(-a));
    case TANH: return tanh(a);
    case ELU: return a < 0.0f ? expm1(a) : a;
    case GELU: return 0.5f * a * (1.0f + erf(a * M_SQRT1_2_F));
    case GELU_TANH: return a / (1.0f + exp(-1.5957691216f * (a + 0.044715f * a * a * a)));
    case HARD_SWISH: return a * (bounded(a + 3.0f, 0.0f, 6.0f) * (1.0f / 6.0f));
    case LEAKY_RELU: return a > 0.0f ? a : a * alpha;
    case NOT: return truth(a == 0.0f);
    case SCALE: return a * alpha;
    case OFFSET: return a + alpha;
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return a / b;
    case LESSER: return lesser(a, b);
    case GREATER: return greater(a, b);
    case POW: return pow(a, b);
    case SQUARED_DIFFERENCE: return (a - b) * (a - b);
    case PRELU: return a >= 0.0f ? a : a * b;
    case EQUAL: return truth(a == b);
    case NOT_EQUAL: return truth(a != b);
    case LESS: return truth(a < b);
    case LESS_EQUAL: return truth(a <= b);
    case SELECT: return c != 0.0f ? a : b;
    default: return a;
  }
}

INLINE float4 run_stage(Table p, int i, float4 a, float4 b, float4 c) {
  float4 value;
  if (STAGE_FUNCTION(i) >= FIXED_ADD) {
    value = convert_float4(apply_fixed(p, i, convert_int4(a), convert_int4(b)));
  } else {
    if (STAGE_SCALES(i)) {
      a *= as_float(STAGE_SCALE_A(i));
      b *= as_float(STAGE_SCALE_B(i));
    }
    value = apply(STAGE_FUNCTION(i), a, b, c, as_float(STAGE_ALPHA(i)));
    if (STAGE_ROUNDS(i)) value = isnan(value) ? (float4)0.0f : rint(value * as_float(STAGE_SCALE(i)));
  }
  return STAGE_CLAMPS(i) ? bounded(value, as_float(STAGE_LOW(i)), as_float(STAGE_HIGH(i))) : value;
}

SHARED float4 load_operand(Table p, int i, Source x, int row, int channel, int count) {
  if (OPERAND_ROWS(i) == SAME_ROW) row = 0;
  if (OPERAND_ROWS(i) == MAPPED_ROW) row = (uint)row / (uint)OPERAND_REPEATS(i) % (uint)OPERAND_EXTENT(i);
  const int type = OPERAND_TYPE(i);
  const float4 value = OPERAND_HAS_CHANNELS(i) ? load4(x, type, ALIGNED, row * CHANNELS + channel, count)
                                               : (float4)load1(x, type, row);
  return type >= I8 ? value - (float)OPERAND_ZERO(i) : value;
}

SHARED void finish(Table p, Target y, OPERANDS, float4 value, int row, int channel, int count) {
  float4 r[REGISTERS];
  r[OWN_RESULT] = value;
#define LOAD_OPERAND(i) \
  if (i < OPERAND_COUNT) r[FIRST_OPERAND + i] = load_operand(p, i, operand##i, row, channel, count);
  LOAD_OPERAND(0) LOAD_OPERAND(1) LOAD_OPERAND(2) LOAD_OPERAND(3) LOAD_OPERAND(4) LOAD_OPERAND(5)
#define RUN_STAGE(i) value = r[FIRST_STAGE + i] = run_stage(p, i, r[STAGE_A(i)], r[STAGE_B(i)], r[STAGE_C(i)]);
  EACH_STAGE(RUN_STAGE)
  store4(y, Y_TYPE, Y_ALIGNED, Y_FIRST + row * Y_STEP + channel, count, Y_TYPE >= I8 ? value + Y_ZERO : value);
}

// For kernels in which each work item makes one quad. `row` may lie past the last.
typedef struct {
  int row, channel, count;
} Place;

INLINE Place place_of(Table p, uint item) {
  const uint quads = (CHANNELS + 3) / 4, row = item / quads;
  const int channel = 4 * (item - row * quads);
  const Place place = {row, channel, CHANNELS - channel};
  return place;
}
