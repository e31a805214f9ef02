// What convolutions and pooling share.
#pragma once

#include <algorithm>
#include <cstring>

#include "litert/translate/translation.h"

namespace slipstream::litert {

inline ops::Window checked_window(ops::Window window, abi::PaddingKind padding) {
  require(padding == abi::PaddingKind::same || padding == abi::PaddingKind::valid, "its kind of padding is unknown");
  window.padding = padding == abi::PaddingKind::same ? ops::Padding::same : ops::Padding::valid;
  for (int axis = 0; axis < 3; ++axis) {
    const auto check = [](std::string_view what, Index value) {
      require(value >= 1 && value <= INT32_MAX, "its ", what, " must be positive, not ", value);
    };
    check("window's size", window.size[axis]);
    check("stride", window.stride[axis]);
    check("dilation", window.dilation[axis]);
  }
  return window;
}

// MediaPipe's operators keep the first bytes of a builtin's parameter struct as their options.
template <class Params>
Params raw_options(const Translation& t) {
  const std::span<const uint8_t> bytes = t.host.custom_options;
  require(!bytes.empty(), "its options are missing");
  Params params = {};
  std::memcpy(&params, bytes.data(), std::min(sizeof params, bytes.size()));
  return params;
}

}  // namespace slipstream::litert
