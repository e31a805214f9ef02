#include "backends/opencl/binder.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/scope_exit.h"

namespace slipstream::opencl {
namespace {

// Launches that have the same key take about the same time in each variant.
std::string tuning_key(const Launch& launch, std::span<const Value> values) {
  std::string key = text(launch.kernel, ' ', checksum(launch.parameters.defines()));
  for (const ValueId id : launch.buffers) key += id == kNoValue ? "" : text(' ', values[id].bytes);
  return key;
}

}  // namespace

cl::Event BoundLaunch::enqueue(const Device& device, cl::Queue queue) const {
  cl::Event event = nullptr;
  check(device.api.clEnqueueNDRangeKernel(queue, kernel.get(), 3, nullptr, items.data(), group.data(), 0, nullptr,
                                          &event),
        "start a kernel");
  return event;
}

double BoundLaunch::run_timed(const Device& device, cl::Queue queue) const {
  const cl::Functions& api = device.api;
  cl::Event event = enqueue(device, queue);
  const ScopeExit release([&] { api.clReleaseEvent(event); });
  check(api.clWaitForEvents(1, &event), "run a kernel");
  uint64_t start = 0, end = 0;
  check(api.clGetEventProfilingInfo(event, cl::kProfilingStart, sizeof start, &start, nullptr), "time a kernel");
  check(api.clGetEventProfilingInfo(event, cl::kProfilingEnd, sizeof end, &end, nullptr), "time a kernel");
  return end > start ? 1e-9 * static_cast<double>(end - start) : 0;
}

Binder::Binder(Device& device, const GpuOptions& options, const Log& log)
    : device_(device),
      log_(log),
      level_(options.tuning_level),
      programs_(device, options.cache_path, options.saves_cache, log),
      tuning_(RecordKind::tuning, options.tuning_path, identity_of(device), log) {}

std::optional<BoundLaunch> Binder::try_bind(const Request& request, const Variant& variant, bool on_trial) {
  const cl::Functions& api = device_.api;
  const DeviceFacts& facts = device_.facts;
  const Index group_items = variant.group[0] * variant.group[1] * variant.group[2];
  if (group_items > facts.most_group_items || variant.local_bytes > facts.local_bytes) return std::nullopt;
  BoundLaunch bound{nullptr, request.table, {}, {}};
  for (size_t axis = 0; axis < 3; ++axis) {
    if (variant.group[axis] > facts.most_items[axis]) return std::nullopt;
    bound.group[axis] = variant.group[axis];
    bound.items[axis] = to_int32(variant.groups[axis] * variant.group[axis]);
  }

  const Launch& launch = request.launch;
  const auto program = programs_.get(launch.kernel, launch.parameters.defines() + variant.defines, on_trial);
  bound.kernel = make_owned("create a kernel", api.clReleaseKernel, api.clCreateKernel, program.get(), "run");
  // A kernel that needs many registers has a lower limit than the device.
  size_t most_items = 0;
  uint64_t local_bytes = 0;
  check(api.clGetKernelWorkGroupInfo(bound.kernel.get(), device_.id, cl::kKernelMaxGroupSize, sizeof most_items,
                                     &most_items, nullptr),
        "examine a kernel");
  check(api.clGetKernelWorkGroupInfo(bound.kernel.get(), device_.id, cl::kKernelLocalMemorySize, sizeof local_bytes,
                                     &local_bytes, nullptr),
        "examine a kernel");
  if (std::cmp_greater(group_items, most_items) || std::cmp_greater(local_bytes, facts.local_bytes))
    return std::nullopt;

  // An argument that is not read gets the table, since drivers differ over null buffers.
  cl::Uint position = 0;
  const auto set = [&](cl::Memory buffer) {
    check(api.clSetKernelArg(bound.kernel.get(), position++, sizeof(void*), &buffer), "set a kernel's argument");
  };
  set(request.table.get());
  for (const ValueId id : launch.buffers) set(id == kNoValue ? request.table.get() : request.memory[id].get());
  return bound;
}

// No kernel's addresses depend on its data, so it can be timed on whatever its buffers hold.
const Variant* Binder::fastest(const Request& request) {
  if (!timed_queue_) timed_queue_ = device_.make_queue(true);
  const Variant* best = nullptr;
  double best_seconds = std::numeric_limits<double>::infinity();
  for (const Variant& variant : request.launch.variants) {
    if (variant.level > level_) continue;
    try {
      const std::optional<BoundLaunch> bound = try_bind(request, variant, true);
      if (!bound) continue;
      bound->run_timed(device_, timed_queue_.get());  // Warms the caches and the driver.
      double seconds = bound->run_timed(device_, timed_queue_.get());
      for (int run = 0; run < 2 * level_ && seconds < 2 * best_seconds; ++run) {
        seconds = std::min(seconds, bound->run_timed(device_, timed_queue_.get()));
      }
      log_(Severity::trace, "GpuAcc timed ", request.launch.kernel, ", ", variant.name, ": ", 1e6 * seconds, " us.");
      if (seconds >= best_seconds) continue;
      best = &variant;
      best_seconds = seconds;
    } catch (const Error& error) {
      log_(Severity::warning, "GpuAcc could not time ", request.launch.kernel, ", ", variant.name, ": ", error.what(),
           '.');
    }
  }
  return best;
}

// Null if there is no timing to go by.
const Variant* Binder::tuned_variant(const Request& request, const std::string& key) {
  const std::string* record = tuning_.find(key);
  const std::optional<Tuned> tuned = record != nullptr ? parse_tuned(*record) : std::nullopt;
  if (tuned && tuned->level >= level_) {
    for (const Variant& variant : request.launch.variants) {
      if (variant.name == tuned->variant) return &variant;
    }
  }
  const Variant* best = level_ > 0 ? fastest(request) : nullptr;
  if (best == nullptr) return nullptr;
  tuning_.set(key, serialize_tuned({level_, best->name}));
  ++timed_;
  return best;
}

BoundLaunch Binder::bind(const Launch& launch, std::span<const Value> values, std::span<const Memory> memory) {
  const std::vector<int32_t>& numbers = launch.parameters.table();
  const Request request{launch, device_.upload(numbers.data(), std::ssize(numbers) * Index{sizeof(int32_t)}), memory};
  std::optional<BoundLaunch> bound;
  const auto take = [&](const Variant& variant) {
    if ((bound = try_bind(request, variant, false)))
      log_(Severity::debug, "GpuAcc runs ", launch.kernel, " as ", variant.name, '.');
  };
  if (const Variant* tuned = tuned_variant(request, tuning_key(launch, values))) take(*tuned);
  for (auto variant = launch.variants.begin(); !bound && variant != launch.variants.end(); ++variant) take(*variant);
  if (!bound) fail("no variant of the kernel ", launch.kernel, " is within the device's limits");
  return std::move(*bound);
}

void Binder::finish() {
  if (level_ > 0) log_(Severity::info, "GpuAcc tuned ", std::exchange(timed_, 0), " launches.");
  tuning_.save();
  programs_.finish();
}

}  // namespace slipstream::opencl
