#pragma once

#include <memory>

#include "base/log.h"
#include "runtime/external_backend.h"
#include "runtime/options.h"

namespace slipstream {

// GpuAcc: runs each share on an OpenCL device, from its inputs to its outputs. The log must outlive it.
std::unique_ptr<ExternalBackend> make_opencl_backend(const Options& options, const Log& log);

}  // namespace slipstream
