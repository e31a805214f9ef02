#include "backends/opencl/driver.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>

#include "base/forks.h"
#include "base/log.h"

namespace slipstream::opencl {
namespace {

constexpr int kNotLoaded = -1;
std::atomic<int> forks_at_load = kNotLoaded;
std::atomic<bool> is_exiting = false;

void* open_library(const std::string& path) {
  constexpr int kMode = RTLD_NOW | RTLD_LOCAL;
  void* library = dlopen(path.empty() ? "libOpenCL.so.1" : path.c_str(), kMode);
  if (library != nullptr) return library;
  const std::string cause = printable(dlerror());
  if (path.empty()) library = dlopen("libOpenCL.so", kMode);  // All that some boards' vendors install.
  require(library != nullptr, "the OpenCL library cannot be loaded (", cause, ')');
  return library;
}

}  // namespace

cl::Functions load_driver(const std::string& path) {
  require_driver();
  void* library = open_library(path);
  cl::Functions functions{};
#define SLIPSTREAM_RESOLVE(name, ...)                                                 \
  functions.name = reinterpret_cast<decltype(functions.name)>(dlsym(library, #name)); \
  require(functions.name != nullptr, "the OpenCL library lacks " #name);
  SLIPSTREAM_OPENCL_FUNCTIONS(SLIPSTREAM_RESOLVE)
#undef SLIPSTREAM_RESOLVE
  forks_at_load = fork_count();
  return functions;
}

const char* driver_is_lost() {
  const int forks = forks_at_load;
  if (forks != kNotLoaded && forks != fork_count()) return "OpenCL cannot be used after a fork";
  return is_exiting ? "the process is exiting" : nullptr;
}

void require_driver() {
  if (const char* cause = driver_is_lost()) fail(cause);
}

void watch_for_exit() {
  require(std::atexit([] { is_exiting = true; }) == 0, "there is no memory to watch for the exit");
}

void check(cl::Status status, const char* what) {
  if (status == cl::kSuccess) return;
  const char* meaning = status == cl::kAllocationFailure ? ", out of device memory"
                        : status == cl::kOutOfResources  ? ", out of resources"
                        : status == cl::kOutOfHostMemory ? ", out of memory"
                        : status == cl::kCommandFailed   ? ", stopped by the driver"
                                                         : "";
  fail("OpenCL could not ", what, " (error ", status, meaning, ')');
}

}  // namespace slipstream::opencl
