#include "backends/reference/fingerprint.h"

#include <bit>
#include <cstring>
#include <utility>

namespace slipstream::reference {
namespace {

using Word = uint64_t;
using std::rotr;

constexpr Word kPrime0 = 0xc3a5c85c97cb3127, kPrime1 = 0xb492b66fbe98f273, kPrime2 = 0x9ae16a3b2f90404f;

Word read(const std::byte* at, size_t bytes = sizeof(Word)) {
  Word value = 0;
  std::memcpy(&value, at, bytes);
  return value;
}

Word fold(Word value) { return value ^ (value >> 47); }

Word mix(Word u, Word v, Word factor) { return fold((v ^ fold((u ^ v) * factor)) * factor) * factor; }

Word up_to_16_bytes(const std::byte* data, size_t size, Word factor) {
  const std::byte* end = data + size;
  if (size >= 8) {
    const Word head = read(data) + kPrime2, tail = read(end - 8);
    return mix(rotr(tail, 37) * factor + head, (rotr(head, 25) + tail) * factor, factor);
  }
  if (size >= 4) return mix(size + (read(data, 4) << 3), read(end - 4, 4), factor);
  if (size == 0) return kPrime2;
  const Word low = read(data, 1) + (read(data + size / 2, 1) << 8), high = size + (read(end - 1, 1) << 2);
  return fold(low * kPrime2 ^ high * kPrime0) * kPrime2;
}

Word up_to_64_bytes(const std::byte* data, size_t size, Word factor) {
  const std::byte* end = data + size;
  const Word a = read(data) * (size <= 32 ? kPrime1 : kPrime2), b = read(data + 8);
  const Word c = read(end - 8) * factor, d = read(end - 16) * kPrime2;
  const Word outer = rotr(a + b, 43) + rotr(c, 30) + d;
  const Word mixed = mix(outer, a + rotr(b + kPrime2, 18) + c, factor);
  if (size <= 32) return mixed;
  const Word e = read(data + 16) * factor, f = read(data + 24);
  const Word g = (outer + read(end - 32)) * factor, h = (mixed + read(end - 24)) * factor;
  return mix(rotr(e + f, 43) + rotr(g, 30) + h, e + rotr(f + a, 18) + g, factor);
}

// What longer inputs are absorbed into, 64 bytes at a time.
struct State {
  struct Pair {
    Word first = 0, second = 0;
  };

  static Pair half_block(const std::byte* data, Word a, Word b) {
    const Word start = a + read(data), last = read(data + 24);
    const Word sum = start + read(data + 8) + read(data + 16);
    return {sum + last, rotr(b + start + last, 21) + rotr(sum, 44) + start};
  }

  void absorb(const std::byte* block, Word factor, Word weight) {
    x = (rotr(x + y + v.first + read(block + 8), 37) * factor) ^ (w.second * weight);
    y = rotr(y + v.second + read(block + 48), 42) * factor + v.first * weight + read(block + 40);
    z = rotr(z + w.first, 33) * factor;
    v = half_block(block, v.second * factor, x + w.first);
    w = half_block(block + 32, z + w.second, y + read(block + 16));
    std::swap(x, z);
  }

  Word x, y, z;
  Pair v = {}, w = {};
};

Word many_bytes(const std::byte* data, size_t size) {
  constexpr Word kSeed = 81, kY = kSeed * kPrime1 + 113;
  State state{.x = kSeed * kPrime2 + read(data), .y = kY, .z = fold(kY * kPrime2 + 113) * kPrime2};
  for (size_t done = 0; done + 64 < size; done += 64) state.absorb(data + done, kPrime1, 1);

  const Word factor = kPrime1 + ((state.z & 0xff) << 1);
  state.w.first += (size - 1) % 64;
  state.v.first += state.w.first;
  state.w.first += state.v.first;
  state.absorb(data + size - 64, factor, 9);
  return mix(mix(state.v.first, state.w.first, factor) + fold(state.y) * kPrime0 + state.z,
             mix(state.v.second, state.w.second, factor) + state.x, factor);
}

}  // namespace

uint64_t fingerprint(std::span<const std::byte> bytes) {
  const Word factor = kPrime2 + 2 * bytes.size();
  if (bytes.size() <= 16) return up_to_16_bytes(bytes.data(), bytes.size(), factor);
  if (bytes.size() <= 64) return up_to_64_bytes(bytes.data(), bytes.size(), factor);
  return many_bytes(bytes.data(), bytes.size());
}

}  // namespace slipstream::reference
