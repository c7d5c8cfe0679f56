// The part of OpenCL 1.2 that Plait calls, so that the build needs no headers. A test checks it against the
// real ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace plait::gpu::cl {

using Handle = void*;
using Status = std::int32_t;
using Count = std::uint32_t;
using Name = std::uint32_t;
using Flags = std::uint64_t;
using std::size_t;

// clang-format off
#define PLAIT_OPENCL_CONSTANTS(X)                                          \
  X(kSuccess, CL_SUCCESS, 0)                                               \
  X(kDeviceNotFound, CL_DEVICE_NOT_FOUND, -1)                              \
  X(kAllocationFailure, CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)              \
  X(kOutOfResources, CL_OUT_OF_RESOURCES, -5)                              \
  X(kOutOfHostMemory, CL_OUT_OF_HOST_MEMORY, -6)                           \
  X(kPlatformNotFound, CL_PLATFORM_NOT_FOUND_KHR, -1001)                   \
  X(kPlatformName, CL_PLATFORM_NAME, 0x0902)                               \
  X(kTypeCpu, CL_DEVICE_TYPE_CPU, 2)                                       \
  X(kTypeGpu, CL_DEVICE_TYPE_GPU, 4)                                       \
  X(kTypeAccelerator, CL_DEVICE_TYPE_ACCELERATOR, 8)                       \
  X(kDeviceType, CL_DEVICE_TYPE, 0x1000)                                   \
  X(kComputeUnits, CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002)                    \
  X(kLargestGroup, CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)                  \
  X(kLargestAllocation, CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)              \
  X(kFloat32Config, CL_DEVICE_SINGLE_FP_CONFIG, 0x101B)                    \
  X(kMemorySize, CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F)                        \
  X(kDeviceName, CL_DEVICE_NAME, 0x102B)                                   \
  X(kDriverVersion, CL_DRIVER_VERSION, 0x102D)                             \
  X(kDeviceVersion, CL_DEVICE_VERSION, 0x102F)                             \
  X(kExtensions, CL_DEVICE_EXTENSIONS, 0x1030)                             \
  X(kRoundsDivision, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 0x80)            \
  X(kReadWrite, CL_MEM_READ_WRITE, 1)                                      \
  X(kHostAllocated, CL_MEM_ALLOC_HOST_PTR, 0x10)                           \
  X(kMapRead, CL_MAP_READ, 1)                                              \
  X(kMapWrite, CL_MAP_WRITE, 2)                                            \
  X(kBinarySizes, CL_PROGRAM_BINARY_SIZES, 0x1165)                         \
  X(kBinaries, CL_PROGRAM_BINARIES, 0x1166)                                \
  X(kLargestGroupOfKernel, CL_KERNEL_WORK_GROUP_SIZE, 0x11B0)              \
  X(kBuildLog, CL_PROGRAM_BUILD_LOG, 0x1183)

#define PLAIT_OPENCL_FUNCTIONS(X)                                                                               \
  X(clGetPlatformIDs, Status(Count, Handle*, Count*))                                                           \
  X(clGetPlatformInfo, Status(Handle, Name, size_t, void*, size_t*))                                            \
  X(clGetDeviceIDs, Status(Handle, Flags, Count, Handle*, Count*))                                              \
  X(clGetDeviceInfo, Status(Handle, Name, size_t, void*, size_t*))                                              \
  X(clCreateContext, Handle(const void*, Count, const Handle*, void*, void*, Status*))                          \
  X(clCreateCommandQueue, Handle(Handle, Handle, Flags, Status*))                                               \
  X(clReleaseCommandQueue, Status(Handle))                                                                      \
  X(clCreateBuffer, Handle(Handle, Flags, size_t, void*, Status*))                                              \
  X(clReleaseMemObject, Status(Handle))                                                                         \
  X(clEnqueueReadBuffer, Status(Handle, Handle, Count, size_t, size_t, void*, Count, const Handle*, Handle*))   \
  X(clEnqueueWriteBuffer,                                                                                       \
    Status(Handle, Handle, Count, size_t, size_t, const void*, Count, const Handle*, Handle*))                  \
  X(clEnqueueFillBuffer,                                                                                        \
    Status(Handle, Handle, const void*, size_t, size_t, size_t, Count, const Handle*, Handle*))                 \
  X(clEnqueueMapBuffer,                                                                                         \
    void*(Handle, Handle, Count, Flags, size_t, size_t, Count, const Handle*, Handle*, Status*))                \
  X(clEnqueueUnmapMemObject, Status(Handle, Handle, void*, Count, const Handle*, Handle*))                      \
  X(clCreateProgramWithSource, Handle(Handle, Count, const char**, const size_t*, Status*))                     \
  X(clCreateProgramWithBinary,                                                                                  \
    Handle(Handle, Count, const Handle*, const size_t*, const char**, Status*, Status*))                        \
  X(clBuildProgram, Status(Handle, Count, const Handle*, const char*, void*, void*))                            \
  X(clGetProgramBuildInfo, Status(Handle, Handle, Name, size_t, void*, size_t*))                                \
  X(clGetProgramInfo, Status(Handle, Name, size_t, void*, size_t*))                                             \
  X(clReleaseProgram, Status(Handle))                                                                           \
  X(clCreateKernel, Handle(Handle, const char*, Status*))                                                       \
  X(clGetKernelWorkGroupInfo, Status(Handle, Handle, Name, size_t, void*, size_t*))                             \
  X(clReleaseKernel, Status(Handle))                                                                            \
  X(clSetKernelArg, Status(Handle, Count, size_t, const void*))                                                 \
  X(clEnqueueNDRangeKernel,                                                                                     \
    Status(Handle, Handle, Count, const size_t*, const size_t*, const size_t*, Count, const Handle*, Handle*))  \
  X(clFinish, Status(Handle))
// clang-format on

#define PLAIT_DEFINE_CONSTANT(ours, theirs, value) inline constexpr int ours = value;
PLAIT_OPENCL_CONSTANTS(PLAIT_DEFINE_CONSTANT)
#undef PLAIT_DEFINE_CONSTANT

}  // namespace plait::gpu::cl
