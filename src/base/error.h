// Errors travel as exceptions inside the library; every entry point catches them.
#pragma once

#include <cstdio>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace slipstream {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Adds one part of a message: text, a number, or anything that has a `to_string` overload.
template <class T>
void append_text(std::string& out, const T& part) {
  if constexpr (std::is_convertible_v<T, std::string_view>) {
    out += std::string_view(part);
  } else if constexpr (std::is_same_v<T, char>) {
    out += part;
  } else if constexpr (std::is_floating_point_v<T>) {
    char digits[32];
    std::snprintf(digits, sizeof digits, "%g", static_cast<double>(part));
    out += digits;
  } else {
    using std::to_string;
    out += to_string(part);
  }
}

template <class... Parts>
std::string text(const Parts&... parts) {
  std::string out;
  (append_text(out, parts), ...);
  return out;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Error(text(parts...));
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

}  // namespace slipstream
