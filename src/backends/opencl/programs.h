#pragma once

#include <string>
#include <string_view>

#include "backends/opencl/device.h"
#include "backends/opencl/record_file.h"

namespace slipstream::opencl {

// What stored programs and timings are valid for: the device, its driver and the kernels' source.
std::string identity_of(const Device& device);

// Finds a program in this process, or else in the program cache, or else compiles it. Not for several threads at once.
class Programs {
 public:
  Programs(Device& device, const std::string& cache_path, bool saves, const Log& log);

  // `kernel` names a file of cl/. A program that is only `on_trial` does not go into the cache.
  Owned<cl::Program> get(std::string_view kernel, const std::string& defines, bool on_trial);

  // Saves the cache if that was asked for, and logs where the programs since the last call came from.
  void finish();

 private:
  Owned<cl::Program> load_cached(const std::string& key);

  Device& device_;
  RecordFile cache_;
  bool saves_;
  const Log& log_;
  int compiled_ = 0, loaded_ = 0;
};

}  // namespace slipstream::opencl
