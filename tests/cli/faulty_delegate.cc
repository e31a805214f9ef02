// The library that FAULT_LIBRARY names, with a fault planted: in graphs of at least FAULT_FEWEST_NODES nodes, MUL loses
// its activation.
#include <dlfcn.h>

#include <cstdlib>

#include "abi/litert.h"

namespace {

namespace abi = slipstream::abi;

constexpr int kMul = 18;
abi::Status (*sound_prepare)(abi::Context*, abi::Delegate*);

void* const sound_library = dlopen(std::getenv("FAULT_LIBRARY"), RTLD_NOW);

template <class Function>
Function* sound(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(sound_library, name));
}

abi::Status faulty_prepare(abi::Context* context, abi::Delegate* delegate) {
  abi::IntArray* plan = nullptr;
  context->get_execution_plan(context, &plan);
  for (const int index : abi::items(plan)) {
    abi::Node* node = nullptr;
    abi::Registration* registration = nullptr;
    context->get_node_and_registration(context, index, &node, &registration);
    if (registration->builtin_code == kMul && plan->size >= std::atoi(std::getenv("FAULT_FEWEST_NODES"))) {
      *static_cast<int*>(node->builtin_data) = 0;
    }
  }
  delegate->prepare = sound_prepare;  // The library knows its own delegates by this function.
  return sound_prepare(context, delegate);
}

}  // namespace

extern "C" {

abi::Delegate* tflite_plugin_create_delegate(char** keys, char** values, size_t count, void (*on_error)(const char*)) {
  abi::Delegate* delegate = sound(tflite_plugin_create_delegate, __func__)(keys, values, count, on_error);
  sound_prepare = delegate->prepare;
  delegate->prepare = faulty_prepare;
  return delegate;
}

void tflite_plugin_destroy_delegate(abi::Delegate* delegate) {
  sound(tflite_plugin_destroy_delegate, __func__)(delegate);
}

size_t slipstream_delegate_report(const abi::Delegate* delegate, char* buffer, size_t size) {
  return sound(slipstream_delegate_report, __func__)(delegate, buffer, size);
}
}
