// The files of cl/, which the build embeds (cmake/opencl.cmake).
#pragma once

#include <span>
#include <string_view>

namespace slipstream::opencl {

struct SourceFile {
  std::string_view name;  // Without `.cl`.
  std::string_view text;
};

std::span<const SourceFile> source_files();

}  // namespace slipstream::opencl
