# Embeds GpuAcc's kernels in the library, as src/backends/opencl/sources.h declares them.
file(GLOB opencl_kernels CONFIGURE_DEPENDS src/backends/opencl/cl/*.cl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${opencl_kernels})
set(opencl_entries "")
foreach(path ${opencl_kernels})
  cmake_path(GET path STEM name)
  file(READ ${path} contents)
  string(APPEND opencl_entries "{\"${name}\", R\"opencl(${contents})opencl\"},\n")
endforeach()
file(CONFIGURE OUTPUT opencl_sources.cc @ONLY CONTENT [[
#include "backends/opencl/sources.h"
std::span<const slipstream::opencl::SourceFile> slipstream::opencl::source_files() {
  static constexpr SourceFile kFiles[] = {@opencl_entries@};
  return kFiles;
}
]])
target_sources(slipstream_engine PRIVATE ${PROJECT_BINARY_DIR}/opencl_sources.cc)
