#include "runtime/json.h"

#include <cstdio>

namespace slipstream {
namespace {

// The length of the UTF-8 character that the text starts with, or 0 if it is malformed.
size_t character_length(std::string_view raw) {
  const auto lead = static_cast<unsigned char>(raw[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || raw.size() < length) return 0;
  char32_t code = lead & (0x7F >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((raw[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (raw[i] & 0x3F);
  }
  constexpr char32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code < 0xE000;
  return code < kSmallest[length] || code > 0x10FFFF || is_surrogate ? 0 : length;
}

}  // namespace

std::string json_string(std::string_view raw) {
  std::string out = "\"";
  while (!raw.empty()) {
    const size_t length = character_length(raw);
    if (length == 0) {
      out += "\\ufffd";
    } else if (length == 1 && (raw[0] < 0x20 || raw[0] == '"' || raw[0] == '\\')) {
      char escape[12];
      std::snprintf(escape, sizeof escape, "\\u%04x", static_cast<unsigned>(raw[0]));
      out += escape;
    } else {
      out += raw.substr(0, length);
    }
    raw.remove_prefix(length == 0 ? 1 : length);
  }
  return out + '"';
}

std::string json_number(double value) {
  // Nanoseconds are the finest thing measured, and integers spare the library the tables that print doubles.
  const auto whole = static_cast<long long>(value);
  char digits[48];
  std::snprintf(digits, sizeof digits, "%lld.%09lld", whole,
                static_cast<long long>((value - static_cast<double>(whole)) * 1e9));
  return digits;
}

std::string json_object(std::initializer_list<JsonField> fields) {
  std::string out = "{";
  for (const JsonField& field : fields) {
    out.append(out.size() > 1 ? "," : "").append(json_string(field.name)).append(":").append(field.json);
  }
  return out + "}";
}

}  // namespace slipstream
