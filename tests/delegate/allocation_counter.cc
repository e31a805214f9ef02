// Prints how often the heap is used during a model's later invokes, and then the report.
#include <atomic>
#include <cstdio>
#include <cstring>
#include <slipstream/slipstream.hpp>

#include "../../examples/classify/litert_c_api.h"

namespace {
std::atomic<long> allocations{0};
}

extern "C" {
int32_t TfLiteInterpreterGetInputTensorCount(const TfLiteInterpreter* interpreter);
void* __libc_malloc(size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}
}

int main(int count, char** arguments) {
  if (count != 2) return 2;
  slipstream::Options options;
  options.number_of_threads = 2;
  const slipstream::Delegate delegate(options);
  TfLiteInterpreterOptions* settings = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsAddDelegate(settings, delegate.get());
  TfLiteInterpreter* interpreter = TfLiteInterpreterCreate(TfLiteModelCreateFromFile(arguments[1]), settings);
  if (interpreter == nullptr || TfLiteInterpreterAllocateTensors(interpreter) != kTfLiteOk) return 1;

  long before = 0;
  for (int turn = 0; turn < 5; ++turn) {
    if (turn == 2) before = allocations;  // By now, each variable has both of its buffers.
    for (int position = 0; position < TfLiteInterpreterGetInputTensorCount(interpreter); ++position) {
      TfLiteTensor* input = TfLiteInterpreterGetInputTensor(interpreter, position);
      std::memset(TfLiteTensorData(input), 0, TfLiteTensorByteSize(input));
    }
    if (TfLiteInterpreterInvoke(interpreter) != kTfLiteOk) return 1;
  }
  const long during = allocations - before;
  std::printf("%ld %ld %s\n", before, during, delegate.report().c_str());
  TfLiteInterpreterDelete(interpreter);
}
