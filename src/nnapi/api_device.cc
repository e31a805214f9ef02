// The C API: the one device.
#include "nnapi/objects.h"
#include "slipstream/version.h"

using namespace slipstream;
using namespace slipstream::nnapi;

struct ANeuralNetworksDevice {};

namespace {

constexpr int32_t kCpuDevice = 2;
ANeuralNetworksDevice the_device;

template <class T, class Value>
int describe_device(const ANeuralNetworksDevice* device, T* answer, Value value) {
  if (device == nullptr || answer == nullptr) return nn::unexpected_null;
  *answer = value;
  return nn::no_error;
}

}  // namespace

void slipstream::nnapi::check_devices(const ANeuralNetworksDevice* const* devices, uint32_t count) {
  expect_present(devices);
  for (uint32_t index = 0; index < count; ++index) expect_present(devices[index]);
  require(count == 1 && devices[0] == &the_device, "the list must name the one device once");
}

#pragma GCC visibility push(default)
extern "C" {

int ANeuralNetworks_getDeviceCount(uint32_t* count) { return describe_device(&the_device, count, 1); }

int ANeuralNetworks_getDevice(uint32_t index, ANeuralNetworksDevice** device) {
  return index > 0 ? nn::bad_data : describe_device(&the_device, device, &the_device);
}

int ANeuralNetworksDevice_getName(const ANeuralNetworksDevice* device, const char** name) {
  return describe_device(device, name, "slipstream-cpu");
}

int ANeuralNetworksDevice_getType(const ANeuralNetworksDevice* device, int32_t* type) {
  return describe_device(device, type, kCpuDevice);
}

int ANeuralNetworksDevice_getVersion(const ANeuralNetworksDevice* device, const char** version) {
  return describe_device(device, version, SLIPSTREAM_VERSION);
}

int ANeuralNetworksDevice_getFeatureLevel(const ANeuralNetworksDevice* device, int64_t* level) {
  return describe_device(device, level, nn::kLevelOffset + nn::kHighestLevel);
}

int ANeuralNetworksDevice_getExtensionSupport(const ANeuralNetworksDevice* device, const char* name, bool* supported) {
  return name == nullptr ? nn::unexpected_null : describe_device(device, supported, false);
}

int ANeuralNetworksDevice_wait(const ANeuralNetworksDevice* device) {
  return device == nullptr ? nn::unexpected_null : nn::no_error;
}

// In nanoseconds, as on Android. There are no loops to time.
uint64_t ANeuralNetworks_getDefaultLoopTimeout() { return 2'000'000'000; }
uint64_t ANeuralNetworks_getMaximumLoopTimeout() { return 15'000'000'000; }

}  // extern "C"
#pragma GCC visibility pop
