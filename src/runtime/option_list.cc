#include "runtime/option_list.h"

#include <algorithm>
#include <charconv>

#include "base/log.h"

namespace slipstream {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

constexpr std::string_view kSpaces = " \t\r\n";

void append_utf8(std::string& out, char32_t code) {
  const int continuations = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr unsigned kLeads[] = {0x00, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(kLeads[continuations] | code >> 6 * continuations);
  for (int i = continuations - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

// Reads one JSON object whose values are strings, numbers, booleans or arrays of those, which become lists.
class JsonReader {
 public:
  explicit JsonReader(std::string_view json) : rest_(json) {}

  Pairs object() {
    Pairs pairs;
    expect('{');
    for (bool first = true; !take('}'); first = false) {
      if (!first) expect(',');
      std::string key = string();
      expect(':');
      pairs.emplace_back(std::move(key), take('[') ? array() : scalar());
    }
    check(trimmed(rest_).empty(), "the end");
    return pairs;
  }

 private:
  void check(bool condition, std::string_view expected) const {
    if (!condition) fail("The options' JSON needs ", expected, " at '", printable(rest_.substr(0, 20)), "'.");
  }

  bool take(char symbol) {
    rest_ = trimmed(rest_);
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void expect(char symbol) { check(take(symbol), text('\'', symbol, '\'')); }

  char next() {
    check(!rest_.empty(), "a closing quote");
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  char32_t code_unit() {
    unsigned unit = 0;
    check(rest_.size() >= 4 && std::from_chars(rest_.data(), rest_.data() + 4, unit, 16).ptr == rest_.data() + 4,
          "four hexadecimal digits");
    rest_.remove_prefix(4);
    return unit;
  }

  void append_escaped(std::string& out) {
    const char letter = next();
    if (letter != 'u') {
      const size_t position = std::string_view("\"\\/bfnrt").find(letter);
      check(position != std::string_view::npos, "an escape");
      out += "\"\\/\b\f\n\r\t"[position];
      return;
    }
    char32_t code = code_unit();
    if (code >= 0xD800 && code < 0xDC00 && rest_.starts_with("\\u")) {
      rest_.remove_prefix(2);
      code = 0x10000 + ((code & 0x3FF) << 10 | (code_unit() & 0x3FF));
    }
    append_utf8(out, code);
  }

  std::string string() {
    expect('"');
    std::string out;
    for (char letter = next(); letter != '"'; letter = next()) {
      if (letter == '\\') {
        append_escaped(out);
      } else {
        out += letter;
      }
    }
    return out;
  }

  std::string scalar() {
    rest_ = trimmed(rest_);
    if (rest_.starts_with('"')) return string();
    const std::string_view word = rest_.substr(0, rest_.find_first_of(",[]{}"));
    check(!word.empty(), "a value");
    rest_.remove_prefix(word.size());
    return std::string(trimmed(word));
  }

  std::string array() {
    std::string items;
    for (bool first = true; !take(']'); first = false) {
      if (!first) expect(',');
      items += text(first ? "" : ",", scalar());
    }
    return items;
  }

  std::string_view rest_;
};

}  // namespace

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::vector<std::string_view> split_trimmed(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find_first_of(separators));
    if (!trimmed(part).empty()) parts.push_back(trimmed(part));
    text.remove_prefix(std::min(part.size() + 1, text.size()));
  }
  return parts;
}

Pairs parse_option_list(std::string_view list) {
  if (trimmed(list).starts_with('{')) return JsonReader(list).object();
  Pairs pairs;
  for (const std::string_view item : split_trimmed(list, ",;")) {
    const size_t equals = item.find('=');
    if (equals != std::string_view::npos) {
      pairs.emplace_back(item.substr(0, equals), item.substr(equals + 1));
    } else {
      require(!pairs.empty(), "Expected key=value, not '", printable(item), "'.");
      pairs.back().second += text(',', item);
    }
  }
  return pairs;
}

}  // namespace slipstream
