// Files that are written whole or not at all. Both functions throw an Error that names the path and the cause.
#pragma once

#include <string>
#include <string_view>

namespace slipstream {

// A reader, in any process, sees either the older file or the new one. After a failure the older one is as it was.
// A symbolic link is followed. Anything but a regular file is left alone, which counts as a failure.
void replace_file(const std::string& path, std::string_view contents);

// Never overwrites: if the path is taken, `-1`, `-2`... goes before its extension. Returns the path used.
std::string write_new_file(const std::string& path, std::string_view contents);

}  // namespace slipstream
