#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace slipstream::reference {

// The 64-bit fingerprint that FarmHash defines, and on which LSH projection rests.
uint64_t fingerprint(std::span<const std::byte> bytes);

}  // namespace slipstream::reference
