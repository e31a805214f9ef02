#pragma once

#include <memory>
#include <string>

#include "runtime/external_backend.h"

namespace slipstream {

struct NnapiOptions {
  std::string name;     // Of the back end.
  std::string library;  // As `dlopen` takes it.
  std::string device;   // Empty to let the library choose.
};

// Runs each share as one model in a library that implements Android's Neural Networks API.
std::unique_ptr<ExternalBackend> make_nnapi_backend(const NnapiOptions& options);

}  // namespace slipstream
