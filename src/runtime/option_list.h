// Several options in one string.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace slipstream {

// Keys and values, in the forms that `set_options` describes. Throws an Error if the text has neither.
std::vector<std::pair<std::string, std::string>> parse_option_list(std::string_view list);

std::string_view trimmed(std::string_view text);

// The parts between any of the separators, without spaces around them and without empty ones.
std::vector<std::string_view> split_trimmed(std::string_view text, std::string_view separators);

}  // namespace slipstream
