// The part of OpenCL 1.2 that GpuAcc uses. opencl_test.cc holds it against Khronos's headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

// Khronos's names, so that the functions' types are the same as theirs.
struct _cl_platform_id;
struct _cl_device_id;
struct _cl_context;
struct _cl_command_queue;
struct _cl_mem;
struct _cl_program;
struct _cl_kernel;
struct _cl_event;

namespace slipstream::cl {

using Platform = _cl_platform_id*;
using Device = _cl_device_id*;
using Context = _cl_context*;
using Queue = _cl_command_queue*;
using Memory = _cl_mem*;
using Program = _cl_program*;
using Kernel = _cl_kernel*;
using Event = _cl_event*;

using Status = int32_t;
using Uint = uint32_t;  // Also cl_bool, and the name of a query.
using Flags = uint64_t;

// X(our name, Khronos's, value)
#define SLIPSTREAM_OPENCL_CONSTANTS(X)                                 \
  X(kSuccess, CL_SUCCESS, 0)                                           \
  X(kAllocationFailure, CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)          \
  X(kOutOfResources, CL_OUT_OF_RESOURCES, -5)                          \
  X(kOutOfHostMemory, CL_OUT_OF_HOST_MEMORY, -6)                       \
  X(kCommandFailed, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, -14) \
  X(kPlatformVersion, CL_PLATFORM_VERSION, 0x0901)                     \
  X(kDeviceTypeCpu, CL_DEVICE_TYPE_CPU, 2)                             \
  X(kDeviceTypeGpu, CL_DEVICE_TYPE_GPU, 4)                             \
  X(kDeviceTypeAll, CL_DEVICE_TYPE_ALL, 0xFFFFFFFF)                    \
  X(kDeviceType, CL_DEVICE_TYPE, 0x1000)                               \
  X(kDeviceComputeUnits, CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002)          \
  X(kDeviceMaxGroupSize, CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)        \
  X(kDeviceMaxItemSizes, CL_DEVICE_MAX_WORK_ITEM_SIZES, 0x1005)        \
  X(kDeviceMaxAllocation, CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)        \
  X(kDeviceFloatConfig, CL_DEVICE_SINGLE_FP_CONFIG, 0x101B)            \
  X(kDeviceLocalMemoryType, CL_DEVICE_LOCAL_MEM_TYPE, 0x1022)          \
  X(kDeviceLocalMemorySize, CL_DEVICE_LOCAL_MEM_SIZE, 0x1023)          \
  X(kDeviceLittleEndian, CL_DEVICE_ENDIAN_LITTLE, 0x1026)              \
  X(kDeviceAvailable, CL_DEVICE_AVAILABLE, 0x1027)                     \
  X(kDeviceCompilerAvailable, CL_DEVICE_COMPILER_AVAILABLE, 0x1028)    \
  X(kDeviceName, CL_DEVICE_NAME, 0x102B)                               \
  X(kDeviceVendor, CL_DEVICE_VENDOR, 0x102C)                           \
  X(kDriverVersion, CL_DRIVER_VERSION, 0x102D)                         \
  X(kDeviceVersion, CL_DEVICE_VERSION, 0x102F)                         \
  X(kDeviceExtensions, CL_DEVICE_EXTENSIONS, 0x1030)                   \
  X(kDeviceUnifiedMemory, CL_DEVICE_HOST_UNIFIED_MEMORY, 0x1035)       \
  X(kDeviceLanguageVersion, CL_DEVICE_OPENCL_C_VERSION, 0x103D)        \
  X(kDeviceNvidiaMajor, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, 0x4000) \
  X(kDeviceNvidiaMinor, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV, 0x4001) \
  X(kDedicatedLocalMemory, CL_LOCAL, 1)                                \
  X(kFloatInfinities, CL_FP_INF_NAN, 2)                                \
  X(kFloatRoundsToNearest, CL_FP_ROUND_TO_NEAREST, 4)                  \
  X(kFloatExactDivision, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128)     \
  X(kContextPlatform, CL_CONTEXT_PLATFORM, 0x1084)                     \
  X(kQueueProfiling, CL_QUEUE_PROFILING_ENABLE, 2)                     \
  X(kMemoryReadWrite, CL_MEM_READ_WRITE, 1)                            \
  X(kMemoryReadOnly, CL_MEM_READ_ONLY, 4)                              \
  X(kMemoryHostAccessible, CL_MEM_ALLOC_HOST_PTR, 16)                  \
  X(kMemoryCopyFromHost, CL_MEM_COPY_HOST_PTR, 32)                     \
  X(kMapRead, CL_MAP_READ, 1)                                          \
  X(kMapOverwrite, CL_MAP_WRITE_INVALIDATE_REGION, 4)                  \
  X(kProgramBinarySizes, CL_PROGRAM_BINARY_SIZES, 0x1165)              \
  X(kProgramBinaries, CL_PROGRAM_BINARIES, 0x1166)                     \
  X(kProgramBuildLog, CL_PROGRAM_BUILD_LOG, 0x1183)                    \
  X(kKernelMaxGroupSize, CL_KERNEL_WORK_GROUP_SIZE, 0x11B0)            \
  X(kKernelLocalMemorySize, CL_KERNEL_LOCAL_MEM_SIZE, 0x11B2)          \
  X(kProfilingStart, CL_PROFILING_COMMAND_START, 0x1282)               \
  X(kProfilingEnd, CL_PROFILING_COMMAND_END, 0x1283)

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is a declarator.
#define SLIPSTREAM_DECLARE(name, theirs, value) constexpr auto name = value;
SLIPSTREAM_OPENCL_CONSTANTS(SLIPSTREAM_DECLARE)
#undef SLIPSTREAM_DECLARE

// X(name, type)
#define SLIPSTREAM_OPENCL_FUNCTIONS(X)                                                                                \
  X(clGetPlatformIDs, Status(Uint, Platform*, Uint*))                                                                 \
  X(clGetPlatformInfo, Status(Platform, Uint, size_t, void*, size_t*))                                                \
  X(clGetDeviceIDs, Status(Platform, Flags, Uint, Device*, Uint*))                                                    \
  X(clGetDeviceInfo, Status(Device, Uint, size_t, void*, size_t*))                                                    \
  X(clCreateContext,                                                                                                  \
    Context(const intptr_t*, Uint, const Device*, void (*)(const char*, const void*, size_t, void*), void*, Status*)) \
  X(clReleaseContext, Status(Context))                                                                                \
  X(clCreateCommandQueue, Queue(Context, Device, Flags, Status*))                                                     \
  X(clReleaseCommandQueue, Status(Queue))                                                                             \
  X(clCreateBuffer, Memory(Context, Flags, size_t, void*, Status*))                                                   \
  X(clReleaseMemObject, Status(Memory))                                                                               \
  X(clCreateProgramWithSource, Program(Context, Uint, const char**, const size_t*, Status*))                          \
  X(clCreateProgramWithBinary,                                                                                        \
    Program(Context, Uint, const Device*, const size_t*, const unsigned char**, Status*, Status*))                    \
  X(clBuildProgram, Status(Program, Uint, const Device*, const char*, void (*)(Program, void*), void*))               \
  X(clGetProgramInfo, Status(Program, Uint, size_t, void*, size_t*))                                                  \
  X(clGetProgramBuildInfo, Status(Program, Device, Uint, size_t, void*, size_t*))                                     \
  X(clReleaseProgram, Status(Program))                                                                                \
  X(clCreateKernel, Kernel(Program, const char*, Status*))                                                            \
  X(clSetKernelArg, Status(Kernel, Uint, size_t, const void*))                                                        \
  X(clGetKernelWorkGroupInfo, Status(Kernel, Device, Uint, size_t, void*, size_t*))                                   \
  X(clReleaseKernel, Status(Kernel))                                                                                  \
  X(clEnqueueNDRangeKernel,                                                                                           \
    Status(Queue, Kernel, Uint, const size_t*, const size_t*, const size_t*, Uint, const Event*, Event*))             \
  X(clEnqueueReadBuffer, Status(Queue, Memory, Uint, size_t, size_t, void*, Uint, const Event*, Event*))              \
  X(clEnqueueWriteBuffer, Status(Queue, Memory, Uint, size_t, size_t, const void*, Uint, const Event*, Event*))       \
  X(clEnqueueMapBuffer, void*(Queue, Memory, Uint, Flags, size_t, size_t, Uint, const Event*, Event*, Status*))       \
  X(clEnqueueUnmapMemObject, Status(Queue, Memory, void*, Uint, const Event*, Event*))                                \
  X(clFlush, Status(Queue))                                                                                           \
  X(clFinish, Status(Queue))                                                                                          \
  X(clWaitForEvents, Status(Uint, const Event*))                                                                      \
  X(clGetEventProfilingInfo, Status(Event, Uint, size_t, void*, size_t*))                                             \
  X(clReleaseEvent, Status(Event))

struct Functions {
#define SLIPSTREAM_DECLARE(name, ...) std::add_pointer_t<__VA_ARGS__> name;
  SLIPSTREAM_OPENCL_FUNCTIONS(SLIPSTREAM_DECLARE)
#undef SLIPSTREAM_DECLARE
};

}  // namespace slipstream::cl
