// The OpenCL library, and ownership of its objects.
#pragma once

#include <memory>
#include <string>

#include "abi/opencl.h"

namespace slipstream::opencl {

// Opens the library, or the system's loader if the path is empty. It is never closed: drivers leave threads running.
cl::Functions load_driver(const std::string& path);

// Why no OpenCL function may be called any more, or null. A driver's threads do not survive a fork, and its static
// objects die before those of a program that was running when it was loaded.
const char* driver_is_lost();
void require_driver();

// To be called once a driver has started, so that its handlers at exit run after ours.
void watch_for_exit();

// Throws an Error unless the status is success. `what` completes "OpenCL could not".
void check(cl::Status status, const char* what);

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// Calls `create(arguments..., &status)`.
template <class Handle, class Create, class... Arguments>
Owned<Handle> make_owned(const char* what, cl::Status (*release)(Handle), Create create, Arguments... arguments) {
  cl::Status status = cl::kSuccess;
  Handle handle = create(arguments..., &status);
  check(status == cl::kSuccess && handle == nullptr ? cl::kOutOfHostMemory : status, what);
  return {handle, [release](Handle dying) {
            if (driver_is_lost() == nullptr) release(dying);
          }};
}

}  // namespace slipstream::opencl
