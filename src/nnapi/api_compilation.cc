// The C API: compilation. Preferences, priorities, caches and deadlines are hints, which are checked and not used.
#include "nnapi/objects.h"

using namespace slipstream;
using namespace slipstream::nnapi;

namespace {

void expect_unfinished(const ANeuralNetworksCompilation* compilation) {
  expect_present(compilation);
  expect_state(!compilation->is_finished, "the compilation is finished");
}

void create_compilation(const ANeuralNetworksModel* model, bool has_explicit_device,
                        ANeuralNetworksCompilation** compilation) {
  expect_present(model, compilation);
  *compilation = nullptr;
  expect_state(model->is_valid, "the model is not finished");
  *compilation = new ANeuralNetworksCompilation{model->model, has_explicit_device};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int ANeuralNetworksCompilation_create(ANeuralNetworksModel* model, ANeuralNetworksCompilation** compilation) {
  return guarded([&] { create_compilation(model, false, compilation); });
}

int ANeuralNetworksCompilation_createForDevices(ANeuralNetworksModel* model,
                                                const ANeuralNetworksDevice* const* devices, uint32_t count,
                                                ANeuralNetworksCompilation** compilation) {
  return guarded([&] {
    check_devices(devices, count);
    create_compilation(model, true, compilation);
  });
}

void ANeuralNetworksCompilation_free(ANeuralNetworksCompilation* compilation) { delete compilation; }

int ANeuralNetworksCompilation_setPreference(ANeuralNetworksCompilation* compilation, int32_t preference) {
  return guarded([&] {
    expect_unfinished(compilation);
    require(preference >= 0 && preference <= 2, "preference ", preference, " is unknown");
  });
}

int ANeuralNetworksCompilation_setPriority(ANeuralNetworksCompilation* compilation, int priority) {
  return guarded([&] {
    expect_unfinished(compilation);
    require(priority == 90 || priority == 100 || priority == 110, "priority ", priority, " is unknown");
  });
}

int ANeuralNetworksCompilation_setCaching(ANeuralNetworksCompilation* compilation, const char* folder,
                                          const uint8_t* token) {
  return guarded([&] {
    expect_present(folder, token);
    expect_unfinished(compilation);
  });
}

int ANeuralNetworksCompilation_setTimeout(ANeuralNetworksCompilation* compilation, uint64_t /*nanoseconds*/) {
  return guarded([&] {
    expect_unfinished(compilation);
    require(compilation->has_explicit_device, "a deadline needs a compilation for one named device");
  });
}

int ANeuralNetworksCompilation_finish(ANeuralNetworksCompilation* compilation) {
  return guarded([&] {
    expect_unfinished(compilation);
    finish(compilation->is_finished, [&] { compilation->runner = std::make_shared<Runner>(compilation->model); });
  });
}

}  // extern "C"
#pragma GCC visibility pop
