// What every kernel starts with. A name in capitals that no .cl file defines is a parameter of the launch (launch.h):
// either a literal, or an entry of the table `p`. So a test of one may cost nothing, and the code is the same anyway.
//
// Tensors are dense, as in the host. A "quad" is four neighbours along the last axis, of which `count` exist.

// Literal parameters make for many constant conditions, and some drivers print their warnings despite -w.
#ifdef __clang__
#pragma clang diagnostic ignored "-Weverything"
#endif

typedef constant int* Table;
typedef global const uchar* Source;
typedef global uchar* Target;

// The same as a kernel's arguments. Oclgrind cannot run an inlined function that has restricted ones.
#define TABLE Table restrict p
#define SOURCE Source restrict
#define TARGET Target restrict

#define INLINE static inline __attribute__((always_inline))
// Where parameters are not literals, a function keeps all its branches, and copies of it would be slow to compile.
#if SPECIALIZED
#define SHARED INLINE
#define UNROLL_IF_KNOWN _Pragma("unroll")
#else
#define SHARED static __attribute__((noinline))
#define UNROLL_IF_KNOWN
#endif
#define UNROLL _Pragma("unroll")

// These read and write the stored numbers, whatever the quantisation.
INLINE float load1(Source x, int type, int at) {
  if (type == F32) return ((global const float*)x)[at];
  if (type == F16) return vload_half(at, (global const half*)x);
  return type == I8 ? (float)as_char(x[at]) : (float)x[at];
}

SHARED float4 load_each(Source x, int type, int4 at) {
  return (float4)(load1(x, type, at.x), load1(x, type, at.y), load1(x, type, at.z), load1(x, type, at.w));
}

// Scalars are widened by hand for the integer min, max and clamp, which Oclgrind otherwise gets wrong.
INLINE int4 existing_lanes(int count) { return min((int4)(0, 1, 2, 3), (int4)(count - 1)); }

// `aligned` promises that `at` is a multiple of four and that the quad is whole. Missing lanes repeat the last.
INLINE float4 load4(Source x, int type, bool aligned, int at, int count) {
  if (!aligned) return load_each(x, type, at + existing_lanes(count));
  if (type == F32) return ((global const float4*)x)[at >> 2];
  if (type == F16) return vloada_half4(at >> 2, (global const half*)x);
  const uchar4 bytes = ((global const uchar4*)x)[at >> 2];
  return type == I8 ? convert_float4(as_char4(bytes)) : convert_float4(bytes);
}

// An integer must be in its type's range already.
INLINE void store1(Target y, int type, int at, float value) {
  if (type == F32) {
    ((global float*)y)[at] = value;
  } else if (type == F16) {
    vstore_half_rte(value, at, (global half*)y);
  } else {
    y[at] = (uchar)(int)value;
  }
}

INLINE void store4(Target y, int type, bool aligned, int at, int count, float4 value) {
  if (!aligned) {
    store1(y, type, at, value.x);
    if (count > 1) store1(y, type, at + 1, value.y);
    if (count > 2) store1(y, type, at + 2, value.z);
    if (count > 3) store1(y, type, at + 3, value.w);
  } else if (type == F32) {
    ((global float4*)y)[at >> 2] = value;
  } else if (type == F16) {
    vstorea_half4_rte(value, at >> 2, (global half*)y);
  } else {
    ((global uchar4*)y)[at >> 2] = convert_uchar4(convert_int4(value) & 255);
  }
}

// Replaces the lanes that do not exist.
INLINE float4 first_lanes(float4 value, int count, float other) {
  return (int4)(0, 1, 2, 3) < count ? value : (float4)other;
}

// Unlike the built-in functions, these let NaN through.
INLINE float4 lesser(float4 a, float4 b) { return (a < b) | isnan(a) ? a : b; }
INLINE float4 greater(float4 a, float4 b) { return (a > b) | isnan(a) ? a : b; }
INLINE float4 bounded(float4 value, float low, float high) {
  return value < low ? (float4)low : value > high ? (float4)high : value;
}

// Ties go away from zero. Division in float need not be correctly rounded, so this is in integers.
INLINE float4 rounded_quotient(int4 sum, int divisor) {
  const float4 magnitude = convert_float4((abs(sum) + (uint)(divisor / 2)) / (uint)divisor);
  return sum < 0 ? -magnitude : magnitude;
}

// LiteRT's fixed-point arithmetic. Embedded profiles have no 64-bit integers, so none are used.
INLINE int4 shift_rounding(int4 value, int4 bits) {
  const int4 magnitude = as_int4((abs(value) + ((uint4)1 << as_uint4(bits) >> 1)) >> as_uint4(bits));
  return value < 0 ? -magnitude : magnitude;
}

// value x multiplier x 2^(exponent - 31)
SHARED int4 rescale(int4 value, int4 multiplier, int4 exponent) {
  const int4 left = max(exponent, (int4)0), most = (int4)INT_MAX >> left;
  const uint4 shifted = as_uint4(clamp(value, ~most, most)) << as_uint4(left);
  const uint4 carry = ((shifted * as_uint4(multiplier) >> 30) + 1) >> 1;
  return shift_rounding(2 * mul_hi(as_int4(shifted), multiplier) + as_int4(carry), max(-exponent, (int4)0));
}

// From a product's sums to steps of its result. `columns` has the biases, multipliers and exponents of a quad.
INLINE float4 requantize(global const int4* columns, int4 sums, bool fixed_point) {
  sums += columns[0];
  if (fixed_point) return convert_float4(rescale(sums, columns[1], columns[2]));
  return rint(convert_float4(sums) * as_float4(columns[1]));
}
