// An OpenCL library that passes each call to SPY_LIBRARY, and on the way counts it, fails it or changes its answer.
//
//   SPY_INFO="query=value ..."  replaces numbers that describe the device
//   SPY_GPU=prefix              devices whose name starts with this are GPUs
//   SPY_EXTENSIONS=names        replaces the device's extensions
//   SPY_PRELUDE=text            goes before the source of each program
//   SPY_SHORTFALL=bytes         buffers that kernels may write are this much too short
//   SPY_STOP=number             this launch, counted from 0, does nothing, and only its event tells
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Every argument is an integer or a pointer, so one signature can pass on any call.
typedef intptr_t Word;
typedef Word Function(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

enum {
  kOutOfResources = -5,
  kCommandFailed = -14,
  kReadWrite = 1,
  kDeviceType = 0x1000,
  kDeviceName = 0x102B,
  kExtensions = 0x1030,
  kFirstVendorQuery = 0x4000,
  kGpu = 4,
  kNoStatus = -1
};

char spy_failing[64];  // This function fails once, after so many calls.
int spy_calls_before_failure;
char spy_build_options[256];  // The latest.

static Word stopped_event;

static Word forward(const char* name, const Word* a) {
  Function* real = (Function*)dlsym(dlopen(getenv("SPY_LIBRARY"), RTLD_NOW), name);
  return real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]);
}

static void put(const Word* a, uint64_t value) {
  if (a[3] != 0) memcpy((void*)a[3], &value, a[2] < 8 ? a[2] : 8);
}

static Word describe_device(const char* name, Word* a) {
  const uint32_t query = a[1];
  const Word status = query < kFirstVendorQuery ? forward(name, a) : 0;
  char* rest = getenv("SPY_INFO");
  while (rest != NULL && *rest != '\0') {
    const uint64_t replaced = strtoull(rest, &rest, 0), value = strtoull(rest + 1, &rest, 0);
    if (replaced == query) put(a, value);
  }
  const char* extensions = getenv("SPY_EXTENSIONS");
  if (extensions != NULL && query == kExtensions && a[3] != 0) snprintf((char*)a[3], a[2], "%s", extensions);
  const char* gpu = getenv("SPY_GPU");
  if (gpu != NULL && query == kDeviceType) {
    char device[256] = "";
    forward(name, (Word[10]){a[0], kDeviceName, sizeof device, (Word)device});
    if (strncmp(device, gpu, strlen(gpu)) == 0) put(a, kGpu);
  }
  return status;
}

static Word add_prelude(const char* name, Word* a) {
  const char* prelude = getenv("SPY_PRELUDE");
  const char* parts[] = {prelude != NULL ? prelude : "\n", *(const char**)a[2]};
  return forward(name, (Word[10]){a[0], 2, (Word)parts, 0, a[4]});
}

static Word shorten(const char* name, Word* a) {
  const char* shortfall = getenv("SPY_SHORTFALL");
  if (shortfall != NULL && a[1] == kReadWrite) a[2] -= atoi(shortfall);
  return forward(name, a);
}

static Word note_options(const char* name, Word* a) {
  snprintf(spy_build_options, sizeof spy_build_options, "%s", (const char*)a[3]);
  return forward(name, a);
}

static Word launch(const char* name, Word* a) {
  static int launches;
  const char* stop = getenv("SPY_STOP");
  if (stop == NULL || launches++ != atoi(stop)) return forward(name, a);
  const Word status = forward("clEnqueueMarkerWithWaitList", (Word[10]){a[0], 0, 0, a[8]});
  if (a[8] != 0) stopped_event = *(Word*)a[8];
  return status;
}

static Word wait_for(const char* name, Word* a) {
  for (uint32_t i = 0; i < (uint32_t)a[0]; ++i) {
    if (((const Word*)a[1])[i] == stopped_event) return kCommandFailed;
  }
  return forward(name, a);
}

// `status` is the position of the argument that takes the status, if the function returns an object.
#define SPY(name, status, action)                                                             \
  int spy_count_##name;                                                                       \
  Word name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j) { \
    Word arguments[] = {a, b, c, d, e, f, g, h, i, j};                                        \
    __atomic_add_fetch(&spy_count_##name, 1, __ATOMIC_RELAXED);                               \
    return fails(#name) ? failure(arguments, status) : action(#name, arguments);              \
  }

static int fails(const char* name) { return strcmp(name, spy_failing) == 0 && spy_calls_before_failure-- == 0; }

static Word failure(const Word* arguments, int status) {
  if (status == kNoStatus) return kOutOfResources;
  *(int32_t*)arguments[status] = kOutOfResources;
  return 0;
}

// clang-format off
SPY(clGetPlatformIDs, kNoStatus, forward)
SPY(clGetDeviceIDs, kNoStatus, forward)
SPY(clCreateContext, 5, forward)
SPY(clCreateProgramWithSource, 4, add_prelude)
SPY(clBuildProgram, kNoStatus, note_options)
SPY(clCreateCommandQueue, 3, forward)
SPY(clCreateBuffer, 4, shorten)
SPY(clCreateKernel, 2, forward)
SPY(clGetKernelWorkGroupInfo, kNoStatus, forward)
SPY(clSetKernelArg, kNoStatus, forward)
SPY(clEnqueueNDRangeKernel, kNoStatus, launch)
SPY(clEnqueueReadBuffer, kNoStatus, forward)
SPY(clEnqueueWriteBuffer, kNoStatus, forward)
SPY(clEnqueueMapBuffer, 9, forward)
SPY(clFlush, kNoStatus, forward)
SPY(clFinish, kNoStatus, forward)
SPY(clEnqueueUnmapMemObject, kNoStatus, forward)
SPY(clGetPlatformInfo, kNoStatus, forward)
SPY(clGetDeviceInfo, kNoStatus, describe_device)
SPY(clCreateProgramWithBinary, 6, forward)
SPY(clGetProgramInfo, kNoStatus, forward)
SPY(clGetProgramBuildInfo, kNoStatus, forward)
SPY(clWaitForEvents, kNoStatus, wait_for)
SPY(clGetEventProfilingInfo, kNoStatus, forward)
SPY(clReleaseContext, kNoStatus, forward)
SPY(clReleaseCommandQueue, kNoStatus, forward)
SPY(clReleaseMemObject, kNoStatus, forward)
SPY(clReleaseProgram, kNoStatus, forward)
SPY(clReleaseKernel, kNoStatus, forward)
SPY(clReleaseEvent, kNoStatus, forward)
