#pragma once

#include <array>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "backends/opencl/driver.h"
#include "base/index.h"

namespace slipstream::opencl {

using Memory = Owned<cl::Memory>;

struct DeviceFacts {
  std::string name, vendor;
  std::string versions;  // Of the platform, the device and the driver.
  const char* build_options = "";
  bool is_gpu = false, is_cpu = false;
  bool shares_memory = false;     // With the host, so that mapping a buffer copies nothing.
  bool has_local_memory = false;  // Of its own, and not just a part of the cache.
  bool has_arm_dot = false, has_arm_accumulating_dot = false, has_khr_dot = false, has_nvidia_dot = false;
  Index compute_units = 1;
  Index most_group_items = 1;
  std::array<Index, 3> most_items = {};
  Index local_bytes = 0;
  Index most_buffer_bytes = 0;
};

// One OpenCL device with its context, shared by all delegates and never destroyed. All functions throw an Error.
class Device {
 public:
  // `choice` is a device's number, or a part of its name or its vendor's. If it is empty, the best GPU is taken, and
  // another device only if there is none.
  static Device& open(const std::string& library, const std::string& choice);

  Memory allocate(Index bytes, bool for_mapping) const;
  Memory upload(const void* data, Index bytes) const;  // Kernels may only read it.
  Owned<cl::Queue> make_queue(bool with_timers) const;

  Owned<cl::Program> compile(const std::string& source) const;
  Owned<cl::Program> load(std::string_view binary) const;
  std::string binary_of(cl::Program program) const;

  // Programs that this process has built. A key stands for a source.
  Owned<cl::Program> recall(const std::string& key);
  void remember(const std::string& key, Owned<cl::Program> program);

  const cl::Functions api;
  _cl_device_id* const id;
  const DeviceFacts facts;

 private:
  Device(const cl::Functions& api, cl::Platform platform, cl::Device id, DeviceFacts facts);
  Memory make_buffer(cl::Flags flags, Index bytes, const void* data) const;
  void build(cl::Program program) const;

  Owned<cl::Context> context_;
  mutable std::mutex mutex_;  // Also keeps builds apart, which not every driver can overlap.
  std::map<std::string, Owned<cl::Program>> programs_;
};

}  // namespace slipstream::opencl
