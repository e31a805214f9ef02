// From a launch to a kernel with its arguments set, in the variant that the tuning file names or that timing finds.
#pragma once

#include <optional>
#include <span>

#include "backends/opencl/launch.h"
#include "backends/opencl/programs.h"
#include "runtime/options.h"

namespace slipstream::opencl {

struct BoundLaunch {
  Owned<cl::Kernel> kernel;
  Memory table;
  std::array<size_t, 3> items, group;

  // The caller releases the event.
  [[nodiscard]] cl::Event enqueue(const Device& device, cl::Queue queue) const;
  // Waits for it, and returns the seconds that the device counted. The queue must have timers.
  double run_timed(const Device& device, cl::Queue queue) const;
};

// Not for several threads at once.
class Binder {
 public:
  Binder(Device& device, const GpuOptions& options, const Log& log);

  // `memory` has a buffer for each value. Tuning overwrites those that the launch writes.
  BoundLaunch bind(const Launch& launch, std::span<const Value> values, std::span<const Memory> memory);

  // Writes the files that have gained something.
  void finish();

 private:
  struct Request {
    const Launch& launch;
    Memory table;
    std::span<const Memory> memory;
  };

  // Nothing if the variant exceeds a limit of the device.
  std::optional<BoundLaunch> try_bind(const Request& request, const Variant& variant, bool on_trial);
  const Variant* fastest(const Request& request);
  const Variant* tuned_variant(const Request& request, const std::string& key);

  Device& device_;
  const Log& log_;
  int level_;
  Programs programs_;
  RecordFile tuning_;
  Owned<cl::Queue> timed_queue_;
  int timed_ = 0;
};

}  // namespace slipstream::opencl
