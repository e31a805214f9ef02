// What the C API's handles point to, and how its functions report errors. Objects share what they need of each other,
// so they may be freed in any order.
#pragma once

#include <memory>
#include <new>
#include <optional>

#include "nnapi/api.h"
#include "nnapi/runner.h"

namespace slipstream::nnapi {

// An Error that is no BAD_DATA.
class Failure : public Error {
 public:
  Failure(nn::Result code, const std::string& cause) : Error(cause), code(code) {}

  nn::Result code;
};

void expect_state(bool holds, const char* otherwise);

template <class... Pointers>
void expect_present(Pointers... pointers) {
  if ((!pointers || ...)) throw Failure(nn::unexpected_null, "an argument is null");
}

int run_guarded(void (*call)(const void* body), const void* body, const char* function) noexcept;

// Runs `body` in the plain floating-point mode. An exception is logged and becomes a result code.
template <class Body>
int guarded(const Body& body, const char* function = __builtin_FUNCTION()) noexcept {
  return run_guarded([](const void* erased) { (*static_cast<const Body*>(erased))(); }, &body, function);
}

// A model or a compilation that was found wrong stays finished. One that ran out of memory can be finished again.
template <class Work>
void finish(bool& is_finished, const Work& work) {
  is_finished = true;
  try {
    work();
  } catch (const std::bad_alloc&) {
    is_finished = false;
    throw;
  }
}

// There is one device, which the list must name once.
void check_devices(const ANeuralNetworksDevice* const* devices, uint32_t count);

// Adds what `more` knows to `known`, which it must not contradict.
void merge_extents(nn::Extents& known, const nn::Extents& more);

struct Role {
  const Runner* runner;
  bool is_output;
  size_t position;

  friend bool operator==(const Role&, const Role&) = default;
};

struct Region {
  std::byte* data = nullptr;
  size_t size = 0;
  bool is_readable = true, is_writable = true;
  std::shared_ptr<void> owner = nullptr;

  // Memory that was made from a description has these, and can only be used whole.
  std::optional<nn::Operand> operand = {};
  std::vector<Role> roles = {};
  bool is_initialized = true;

  // Checks the range.
  std::byte* at(size_t offset, size_t length) const;
};

}  // namespace slipstream::nnapi

struct ANeuralNetworksMemory {
  std::shared_ptr<slipstream::nnapi::Region> region;
};

struct ANeuralNetworksModel {
  std::shared_ptr<slipstream::nnapi::OrderedModel> model;
  bool is_finished = false, is_valid = false;
};

struct ANeuralNetworksCompilation {
  std::shared_ptr<const slipstream::nnapi::OrderedModel> model;
  bool has_explicit_device = false, is_finished = false;
  std::shared_ptr<slipstream::nnapi::Runner> runner = nullptr;  // Once it has finished well.
};
