#include "nnapi/objects.h"

#include "base/float_mode.h"

namespace slipstream::nnapi {
namespace {

void log_cause(const char* function, const char* cause) noexcept {
  try {
    log_from_environment()(Severity::error, function, ": ", cause);
  } catch (const std::bad_alloc&) {
    return;  // The code still tells the caller.
  } catch (const std::exception& error) {
    std::fprintf(stderr, "Slipstream: %s\n", error.what());  // The options themselves are at fault.
  }
}

}  // namespace

void expect_state(bool holds, const char* otherwise) {
  if (!holds) throw Failure(nn::bad_state, otherwise);
}

int run_guarded(void (*call)(const void* body), const void* body, const char* function) noexcept {
  const PlainFloatMode mode;
  try {
    call(body);
    return nn::no_error;
  } catch (const std::bad_alloc&) {
    return nn::out_of_memory;
  } catch (const std::exception& error) {
    log_cause(function, error.what());
    if (const auto* failure = dynamic_cast<const Failure*>(&error)) return failure->code;
    return dynamic_cast<const Error*>(&error) != nullptr ? nn::bad_data : nn::op_failed;
  }
}

void merge_extents(nn::Extents& known, const nn::Extents& more) {
  if (more.empty()) return;
  nn::Extents merged = known.empty() ? more : known;
  require(merged.size() == more.size(), "the rank differs from the one that was declared");
  for (size_t axis = 0; axis < more.size(); ++axis) {
    if (merged[axis] == 0) merged[axis] = more[axis];
    require(more[axis] == 0 || more[axis] == merged[axis], "an extent differs from the one that was declared");
  }
  known = std::move(merged);
}

std::byte* Region::at(size_t offset, size_t length) const {
  require(offset <= size && length <= size - offset, "the range lies outside the memory");
  return data + offset;
}

}  // namespace slipstream::nnapi
