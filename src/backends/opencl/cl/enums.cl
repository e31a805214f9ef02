// Names that the kernels and the host share. This file is both OpenCL C and C++.

// How a buffer holds numbers. Bool is U8.
enum Storage { F32, F16, I8, U8 };

// What a stage of an epilogue computes. Those from FIXED_ADD on use LiteRT's fixed-point arithmetic.
enum Function {
  COPY, ABS, NEG, SIGN, SQUARE, SQRT, RSQRT, EXP, LOG, SIN, COS, FLOOR, CEIL, ROUND, LOGISTIC, TANH, ELU, GELU,
  GELU_TANH, HARD_SWISH, LEAKY_RELU, NOT, SCALE, OFFSET,
  ADD, SUB, MUL, DIV, LESSER, GREATER, POW, SQUARED_DIFFERENCE, PRELU, EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, SELECT,
  FIXED_ADD, FIXED_SUB, FIXED_MUL, FIXED_CONVERT, FIXED_HARD_SWISH
};

// An epilogue's registers: the kernel's own result, six operands, and the results of ten stages.
enum Register { OWN_RESULT = 0, FIRST_OPERAND = 1, FIRST_STAGE = 7, REGISTERS = 17 };

// Which of its rows an operand brings to a row of the result: the first, the same, or (row / repeats) % extent.
enum RowRule { SAME_ROW, OWN_ROW, MAPPED_ROW };

enum Pooling { POOL_MAXIMUM, POOL_AVERAGE, POOL_L2, POOL_PLACE };

// POOLED_STEPS is the average of stored integers, rounded as pooling rounds it.
enum Reduction { SUM, PRODUCT, MINIMUM, MAXIMUM, POOLED_STEPS };

enum RowFunction { LAYER_NORM, RMS_NORM, L2_NORM, SOFTMAX, LOG_SOFTMAX };
