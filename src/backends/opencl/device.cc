#include "backends/opencl/device.h"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>
#include <vector>

#include "base/log.h"

namespace slipstream::opencl {
namespace {

constexpr size_t kMostRememberedPrograms = 1024;
constexpr size_t kLongestBuildLog = 1000;
constexpr std::pair<Index, Index> kFirstNvidiaWithDot = {6, 1};  // A compute capability.

// `query(size, data, size_needed)` is one of OpenCL's functions that answer with text.
template <class Query>
std::string query_text(Query query) {
  size_t size = 0;
  if (query(0, nullptr, &size) != cl::kSuccess) return {};
  std::string answer(size, '\0');
  if (query(size, answer.data(), nullptr) != cl::kSuccess) return {};
  answer.resize(std::strlen(answer.c_str()));
  return answer;
}

struct Candidate {
  cl::Platform platform;
  cl::Device id;
  DeviceFacts facts;
  const char* flaw;  // Null if it can be used.
};

Candidate examine(const cl::Functions& api, cl::Platform platform, cl::Device id) {
  const auto words = [&](cl::Uint name) {
    return query_text(
        [&](size_t size, void* data, size_t* needed) { return api.clGetDeviceInfo(id, name, size, data, needed); });
  };
  // Zero if the device does not say.
  const auto number = [&]<class T>(cl::Uint name, T value) {
    const bool says = api.clGetDeviceInfo(id, name, sizeof value, &value, nullptr) == cl::kSuccess;
    return says ? static_cast<Index>(std::min<uint64_t>(value, INT64_MAX)) : 0;
  };
  const std::string platform_version = query_text([&](size_t size, void* data, size_t* needed) {
    return api.clGetPlatformInfo(platform, cl::kPlatformVersion, size, data, needed);
  });
  const Index type = number(cl::kDeviceType, cl::Flags{});
  const Index floats = number(cl::kDeviceFloatConfig, cl::Flags{});
  DeviceFacts facts{
      .name = printable(words(cl::kDeviceName)),
      .vendor = words(cl::kDeviceVendor),
      .versions = text(platform_version, '\n', words(cl::kDeviceVersion), '\n', words(cl::kDriverVersion)),
      // By default 6 / 3 may fall short of 2, and a FLOOR after it would give 1.
      .build_options = (floats & cl::kFloatExactDivision) != 0
                           ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                           : "-cl-std=CL1.2 -w",
      .is_gpu = (type & cl::kDeviceTypeGpu) != 0,
      .is_cpu = (type & cl::kDeviceTypeCpu) != 0 && (type & cl::kDeviceTypeGpu) == 0,
      .shares_memory = number(cl::kDeviceUnifiedMemory, cl::Uint{}) != 0,
      .has_local_memory = number(cl::kDeviceLocalMemoryType, cl::Uint{}) == cl::kDedicatedLocalMemory,
      .compute_units = std::max<Index>(number(cl::kDeviceComputeUnits, cl::Uint{}), 1),
      .most_group_items = number(cl::kDeviceMaxGroupSize, size_t{}),
      .local_bytes = number(cl::kDeviceLocalMemorySize, uint64_t{}),
      .most_buffer_bytes = number(cl::kDeviceMaxAllocation, uint64_t{})};
  const std::string extensions = text(' ', words(cl::kDeviceExtensions), ' ');
  const auto has = [&](const char* name) { return extensions.find(text(' ', name, ' ')) != std::string::npos; };
  facts.has_arm_dot = has("cl_arm_integer_dot_product_int8");
  facts.has_arm_accumulating_dot = has("cl_arm_integer_dot_product_accumulate_int8");
  facts.has_khr_dot = has("cl_khr_integer_dot_product");
  facts.has_nvidia_dot = has("cl_nv_device_attribute_query") &&
                         std::pair(number(cl::kDeviceNvidiaMajor, cl::Uint{}),
                                   number(cl::kDeviceNvidiaMinor, cl::Uint{})) >= kFirstNvidiaWithDot;
  size_t items[16] = {};  // There are at least three.
  api.clGetDeviceInfo(id, cl::kDeviceMaxItemSizes, sizeof items, items, nullptr);
  std::copy_n(items, facts.most_items.size(), facts.most_items.begin());

  const std::string language = words(cl::kDeviceLanguageVersion);
  const bool is_old = language.starts_with("OpenCL C 1.0") || language.starts_with("OpenCL C 1.1") || language.empty();
  // The embedded profile demands neither.
  const bool has_ieee_floats = (floats & cl::kFloatInfinities) != 0 && (floats & cl::kFloatRoundsToNearest) != 0;
  const char* flaw = number(cl::kDeviceAvailable, cl::Uint{}) == 0           ? "not available"
                     : number(cl::kDeviceCompilerAvailable, cl::Uint{}) == 0 ? "no compiler"
                     : number(cl::kDeviceLittleEndian, cl::Uint{}) == 0      ? "big-endian"
                     : is_old                                                ? "older than OpenCL 1.2"
                     : !has_ieee_floats                                      ? "no IEEE floats"
                                                                             : nullptr;
  return {platform, id, std::move(facts), flaw};
}

// A platform that fails to answer has no devices.
std::vector<Candidate> list_devices(const cl::Functions& api) {
  constexpr cl::Uint kMost = 64;
  std::vector<Candidate> candidates;
  cl::Platform platforms[kMost];
  cl::Uint platform_count = 0;
  if (api.clGetPlatformIDs(kMost, platforms, &platform_count) != cl::kSuccess) return candidates;
  for (cl::Uint i = 0; i < std::min(platform_count, kMost); ++i) {
    cl::Device ids[kMost];
    cl::Uint count = 0;
    if (api.clGetDeviceIDs(platforms[i], cl::kDeviceTypeAll, kMost, ids, &count) != cl::kSuccess) continue;
    for (cl::Uint j = 0; j < std::min(count, kMost); ++j) candidates.push_back(examine(api, platforms[i], ids[j]));
  }
  return candidates;
}

Candidate choose_device(const std::vector<Candidate>& candidates, const std::string& choice) {
  require(!candidates.empty(), "there is no OpenCL device");
  const bool is_number =
      !choice.empty() && choice.size() <= 2 && choice.find_first_not_of("0123456789") == std::string::npos;
  const auto merit = [](const DeviceFacts& facts) {
    return std::tuple(facts.is_gpu, !facts.is_cpu, !facts.shares_memory, facts.compute_units);
  };
  const Candidate* best = nullptr;
  std::string all;
  for (size_t number = 0; number < candidates.size(); ++number) {
    const Candidate& candidate = candidates[number];
    const DeviceFacts& facts = candidate.facts;
    all += text(number > 0 ? ", " : "", number, ": ", facts.name,
                candidate.flaw != nullptr ? text(" (", candidate.flaw, ')') : "");
    const bool matches = is_number ? choice == text(number)
                                   : strcasestr(text(facts.vendor, ' ', facts.name).c_str(), choice.c_str()) != nullptr;
    if (matches && candidate.flaw == nullptr && (best == nullptr || merit(facts) > merit(best->facts)))
      best = &candidate;
  }
  require(best != nullptr, "no usable OpenCL device", choice.empty() ? "" : text(" matches '", printable(choice), '\''),
          choice.empty() ? " is among " : " among ", all);
  return *best;
}

}  // namespace

Device& Device::open(const std::string& library, const std::string& choice) {
  const cl::Functions api = load_driver(library);
  struct Registry {
    std::mutex mutex;
    std::vector<std::unique_ptr<Device>> devices;
  };
  // A fork need not wait for this lock or any other here: the child stops at `require_driver`, before it takes one.
  static Registry& registry = *new Registry;
  const std::lock_guard lock(registry.mutex);
  Candidate chosen = choose_device(list_devices(api), choice);
  for (const auto& device : registry.devices) {
    if (device->id == chosen.id && std::memcmp(&device->api, &api, sizeof api) == 0) return *device;
  }
  std::unique_ptr<Device> device(new Device(api, chosen.platform, chosen.id, std::move(chosen.facts)));
  watch_for_exit();
  return *registry.devices.emplace_back(std::move(device));
}

Device::Device(const cl::Functions& api, cl::Platform platform, cl::Device id, DeviceFacts facts)
    : api(api), id(id), facts(std::move(facts)) {
  const intptr_t properties[] = {cl::kContextPlatform, reinterpret_cast<intptr_t>(platform), 0};
  context_ =
      make_owned("create a context", api.clReleaseContext, api.clCreateContext, properties, 1, &id, nullptr, nullptr);
}

Memory Device::make_buffer(cl::Flags flags, Index bytes, const void* data) const {
  require(bytes <= facts.most_buffer_bytes, "a buffer of ", bytes, " bytes exceeds the device's limit of ",
          facts.most_buffer_bytes);
  return make_owned("allocate a buffer", api.clReleaseMemObject, api.clCreateBuffer, context_.get(), flags, bytes,
                    const_cast<void*>(data));
}

// OpenCL has no empty buffers, and a copy that only fills still reads the first element of its source.
Memory Device::allocate(Index bytes, bool for_mapping) const {
  return make_buffer(cl::kMemoryReadWrite | (for_mapping ? cl::kMemoryHostAccessible : 0),
                     std::max<Index>(bytes, sizeof(float)), nullptr);
}

Memory Device::upload(const void* data, Index bytes) const {
  return bytes > 0 ? make_buffer(cl::kMemoryReadOnly | cl::kMemoryCopyFromHost, bytes, data) : allocate(0, false);
}

Owned<cl::Queue> Device::make_queue(bool with_timers) const {
  return make_owned("create a queue", api.clReleaseCommandQueue, api.clCreateCommandQueue, context_.get(), id,
                    with_timers ? cl::kQueueProfiling : 0);
}

void Device::build(cl::Program program) const {
  const std::lock_guard lock(mutex_);
  const cl::Status status = api.clBuildProgram(program, 1, &id, facts.build_options, nullptr, nullptr);
  if (status == cl::kSuccess) return;
  const std::string log = query_text([&](size_t size, void* data, size_t* needed) {
    return api.clGetProgramBuildInfo(program, id, cl::kProgramBuildLog, size, data, needed);
  });
  fail("OpenCL could not build a program (error ", status, "): ", printable(log.substr(0, kLongestBuildLog)));
}

Owned<cl::Program> Device::compile(const std::string& source) const {
  const char* start = source.c_str();
  auto program = make_owned("create a program", api.clReleaseProgram, api.clCreateProgramWithSource, context_.get(), 1,
                            &start, nullptr);
  build(program.get());
  return program;
}

Owned<cl::Program> Device::load(std::string_view binary) const {
  const auto* start = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t size = binary.size();
  auto program = make_owned("load a program", api.clReleaseProgram, api.clCreateProgramWithBinary, context_.get(), 1,
                            &id, &size, &start, nullptr);
  build(program.get());
  return program;
}

std::string Device::binary_of(cl::Program program) const {
  const std::lock_guard lock(mutex_);
  size_t size = 0;
  check(api.clGetProgramInfo(program, cl::kProgramBinarySizes, sizeof size, &size, nullptr), "export a program");
  require(size > 0, "the driver does not export programs");
  std::string binary(size, '\0');
  char* start = binary.data();
  check(api.clGetProgramInfo(program, cl::kProgramBinaries, sizeof start, &start, nullptr), "export a program");
  return binary;
}

Owned<cl::Program> Device::recall(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = programs_.find(key);
  return found != programs_.end() ? found->second : nullptr;
}

void Device::remember(const std::string& key, Owned<cl::Program> program) {
  const std::lock_guard lock(mutex_);
  if (programs_.size() >= kMostRememberedPrograms) programs_.clear();  // Kernels in use keep theirs alive.
  programs_[key] = std::move(program);
}

}  // namespace slipstream::opencl
