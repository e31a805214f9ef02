// An NNAPI library that passes each call on to a real one, but fails, records or understates what a test tells it to.
// No function has more than six arguments, all of them integers or pointers, so one signature serves.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifndef REAL_LIBRARY
#define REAL_LIBRARY "libneuralnetworks.so"
#endif

typedef uintptr_t Word;
typedef int Function(Word, Word, Word, Word, Word, Word);
enum { kOpFailed = 5, kMost = 256, kCopiedBytes = 128 };

int mock_calls, mock_fail_at = -1, mock_level, mock_supports_nothing, mock_live_objects, mock_compilations;
int mock_operation_count, mock_operations[kMost];  // The codes in the latest model.
int mock_stale_constants;                          // Long constants that had changed by the time of an execution.

static struct {
  const void* given;
  void* copy;
  size_t length;
} constants[kMost];
static int constant_count;

static int pass_on(const char* name, Word a, Word b, Word c, Word d, Word e, Word f) {
  static void* real;
  if (real == NULL) real = dlopen(REAL_LIBRARY, RTLD_NOW);
  return ((Function*)dlsym(real, name))(a, b, c, d, e, f);
}

#define CALL(name, on_success)                                                \
  int ANeuralNetworks##name(Word a, Word b, Word c, Word d, Word e, Word f) { \
    if (mock_calls++ == mock_fail_at) return kOpFailed;                       \
    const int result = pass_on(__func__, a, b, c, d, e, f);                   \
    if (result == 0) (on_success);                                            \
    return result;                                                            \
  }
#define FREE(name)                       \
  void ANeuralNetworks##name(Word a) {   \
    --mock_live_objects;                 \
    pass_on(__func__, a, 0, 0, 0, 0, 0); \
  }

static void begin_model(void) {
  ++mock_live_objects;
  mock_operation_count = 0;
  while (constant_count > 0) free(constants[--constant_count].copy);
}

static void note_constant(const void* value, size_t length) {
  if (length <= kCopiedBytes || constant_count == kMost) return;
  constants[constant_count].given = value;
  constants[constant_count].copy = memcpy(malloc(length), value, length);
  constants[constant_count++].length = length;
}

static void begin_execution(void) {
  ++mock_live_objects;
  for (int i = 0; i < constant_count; ++i) {
    mock_stale_constants += memcmp(constants[i].given, constants[i].copy, constants[i].length) != 0;
  }
}

static void note_operation(int code) {
  if (mock_operation_count < kMost) mock_operations[mock_operation_count++] = code;
}

static void understate_level(int64_t* level) {
  if (mock_level != 0) *level = mock_level;
}

static void understate_support(char* supported) {
  if (mock_supports_nothing) supported[0] = 0;
}

CALL(_getDeviceCount, {})
CALL(_getDevice, {})
CALL(Device_getName, {})
CALL(Device_getFeatureLevel, understate_level((int64_t*)b))
CALL(Model_create, begin_model())
CALL(Model_addOperand, {})
CALL(Model_setOperandValue, note_constant((const void*)c, d))
CALL(Model_setOperandSymmPerChannelQuantParams, {})
CALL(Model_addOperation, note_operation((int)b))
CALL(Model_addOperationEx, note_operation((int)b))
CALL(Model_identifyInputsAndOutputs, {})
CALL(Model_finish, {})
CALL(Model_getSupportedOperationsForDevices, understate_support((char*)d))
CALL(Compilation_create, ++mock_live_objects)
CALL(Compilation_createForDevices, ++mock_live_objects)
CALL(Compilation_finish, ++mock_compilations)
CALL(Execution_create, begin_execution())
CALL(Execution_setInput, {})
CALL(Execution_setOutput, {})
CALL(Execution_compute, {})
CALL(Execution_startCompute, ++mock_live_objects)
CALL(Event_wait, {})
FREE(Model_free)
FREE(Compilation_free)
FREE(Execution_free)
FREE(Event_free)
