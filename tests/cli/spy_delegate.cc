// A delegate that claims nothing and prints how many nodes are left, which shows when it was applied.
#include <cstdio>

#include "abi/litert.h"

namespace {

namespace abi = slipstream::abi;

abi::Status print_plan_size(abi::Context* context, abi::Delegate* /*delegate*/) {
  abi::IntArray* plan = nullptr;
  context->get_execution_plan(context, &plan);
  std::printf("spy saw %d\n", plan->size);
  std::fflush(stdout);
  return abi::Status::ok;
}

abi::Delegate spy = {.prepare = print_plan_size, .flags = abi::kAllowDynamicTensors};

}  // namespace

extern "C" {
abi::Delegate* tflite_plugin_create_delegate() { return &spy; }
void tflite_plugin_destroy_delegate() {}
}
