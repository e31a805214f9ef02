// The instruction sets with kernels of their own, from least to most preferred: each one's name, and how cpu.cc
// detects it. cmake/kernels.cmake says how each is compiled.
#pragma once

#define SLIPSTREAM_X86_ISAS(X)                               \
  X(avx2, has_avx2())                                        \
  X(avxvnni, has_avx2() && (cpuid(7, 1).eax & 1U << 4) != 0) \
  X(avx512bw, has_avx512())                                  \
  X(avx512, has_avx512_vnni())                               \
  X(amx, has_avx512_vnni() && (cpuid(7, 0).edx >> 24 & 3U) == 3)

// By their bits, since older C libraries lack the names.
#define SLIPSTREAM_ARM_ISAS(X)      \
  X(neon, true)                     \
  X(neondot, has_bit(AT_HWCAP, 20)) \
  X(i8mm, has_bit(AT_HWCAP, 20) && has_bit(AT_HWCAP2, 13))

// `emulated512` runs the logic of the `amx` kernels on any processor, and exists only in test builds.
#define SLIPSTREAM_ALL_ISAS(X) X(portable, true) X(emulated512, true) SLIPSTREAM_X86_ISAS(X) SLIPSTREAM_ARM_ISAS(X)
