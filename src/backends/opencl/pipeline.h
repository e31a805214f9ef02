// Gives a schedule its memory and its kernels, and turns it into steps for the runtime.
#pragma once

#include <vector>

#include "backends/opencl/binder.h"
#include "backends/opencl/buffer_pool.h"

namespace slipstream::opencl {

constexpr std::string_view kBackendName = "GpuAcc";

// What the plans of one interpreter share.
struct Workspace {
  Workspace(const Device& device, bool with_timers)
      : device(device),
        queue(device.make_queue(with_timers)),
        inner(device, false),
        ports(device, device.facts.shares_memory) {}

  const Device& device;
  Owned<cl::Queue> queue;
  BufferPool inner, ports;  // Ports hold inputs and outputs.
};

enum class Timing {
  none,    // A step only queues its kernels, and the download waits for them all.
  host,    // A step waits for its kernels, so that the runtime's clock sees them.
  device,  // It also reports what the device's timers counted.
};

// An upload, a step for each task, and a download. Any of them throws RunFailure if the driver fails.
std::vector<Step> make_steps(const Graph& graph, Schedule schedule, Workspace& workspace, Binder& binder,
                             Timing timing);

}  // namespace slipstream::opencl
