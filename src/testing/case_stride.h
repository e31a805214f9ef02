#pragma once

#include <algorithm>
#include <cstdlib>

namespace slipstream::testing {

// The dearest random tests run only each n-th case if SLIPSTREAM_TEST_EVERY is n, which saves time under emulation.
inline unsigned case_stride() {
  const char* every = std::getenv("SLIPSTREAM_TEST_EVERY");
  return every == nullptr ? 1 : static_cast<unsigned>(std::clamp(std::strtol(every, nullptr, 10), 1L, 1000L));
}

}  // namespace slipstream::testing
