#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace slipstream {

// Each of these gives JSON text. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view raw);
std::string json_number(double value);  // For times, which are never negative. It ignores the locale.

template <class Item, class ToJson>
std::string json_array(const std::vector<Item>& items, const ToJson& to_json) {
  std::string out = "[";
  for (const Item& item : items) out.append(out.size() > 1 ? "," : "").append(to_json(item));
  return out + "]";
}

struct JsonField {
  std::string_view name;
  std::string json;
};
std::string json_object(std::initializer_list<JsonField> fields);

}  // namespace slipstream
