// What every kernel starts with: names for the C that CUDA and OpenCL share.
//
// Neither compiler may fuse a multiplication and an addition by itself, so write fma() where that is wanted.
// The functions of <math.h> take f32 and f64 alike, if all their arguments have one type.

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef float f32;

#ifdef __OPENCL_VERSION__

#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_F64
#endif

typedef long i64;
typedef unsigned long u64;

#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#define FUNCTION static inline
#define GLOBAL __global
#define SHARED __local  // declares a group's memory, in a kernel's outermost scope
#define LOCAL __local   // points into that
#define ALIGNED __attribute__((aligned(16)))
#define GROUP ((idx)get_group_id(0))
#define GROUPS ((idx)get_num_groups(0))
#define LANE ((i32)get_local_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)  // still within one group
#define ATOMIC_CAS(word, old, fresh) atomic_cmpxchg(word, old, fresh)
#define F32_OF_BITS(bits) as_float((u32)(bits))
#define F64_OF_BITS(bits) as_double((u64)(bits))
#define MAGNITUDE(x) abs((i64)(x))  // LLVM turns a comparison into an intrinsic that Oclgrind lacks

FUNCTION f32 f32_of_half(u16 bits) { return vload_half(0, (const half*)&bits); }
FUNCTION u16 half_of_f32(f32 x) {
  u16 bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}

#else

#define HAS_F64
typedef long long i64;
typedef unsigned long long u64;

// Left to itself, ptxas may spill registers to fit more groups on a compute unit, or just miss fitting two.
#ifdef RESIDENT_GROUPS
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP_SIZE, RESIDENT_GROUPS)
#else
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP_SIZE)
#endif
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define LOCAL
#define ALIGNED __attribute__((aligned(16)))
#define GROUP ((idx)blockIdx.x)
#define GROUPS ((idx)gridDim.x)
#define LANE ((i32)threadIdx.x)
#define BARRIER() __syncthreads()
#define GLOBAL_BARRIER() __syncthreads()
#define ATOMIC_CAS(word, old, fresh) atomicCAS(word, old, fresh)
#define F32_OF_BITS(bits) __uint_as_float((u32)(bits))
#define F64_OF_BITS(bits) __longlong_as_double((i64)(bits))
#define MAGNITUDE(x) ((x) < 0 ? 0 - (u64)(x) : (u64)(x))

FUNCTION f32 f32_of_half(u16 bits) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
FUNCTION u16 half_of_f32(f32 x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

#endif

#ifdef HAS_F64
typedef double f64;
#endif
typedef INDEX_TYPE idx;

#define ITEM (GROUP * GROUP_SIZE + LANE)
#define INF F32_OF_BITS(0x7f800000)
#define NOT_A_NUMBER F32_OF_BITS(0x7fc00000)
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

// A type for `count` elements that are moved at once, and those that begin at `element`. See codegen/packs.hpp.
#define PACK_OF(Element, count) struct __attribute__((aligned((count) * sizeof(Element)))) { Element at[count]; }
#define PACK_AT(Pack, element) (*(GLOBAL Pack*)&(element))

// Unlike fmin and fmax, these give NaN if either argument is NaN. They repeat their arguments.
#define MINIMUM(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))
#define MAXIMUM(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))

// Every kernel has `control` and `step_number`. See Control, in work.hpp.
typedef struct {
  i32 halted, fault, fault_step, send_bytes;
  i64 fault_a, fault_b, halt_seen;
} Control;

#if defined(NEVER_HALTED)
#define HEED_HALT()
#elif defined(HEEDS_HALT_SEEN)
#define HEED_HALT() if (control->halt_seen) return
#else
#define HEED_HALT()                        \
  if (control->halted) {                   \
    if (ITEM == 0) control->halt_seen = 1; \
    return;                                \
  }
#endif

// A kernel that meets bad data records that, and goes on with something harmless.
#define FAULT(code, a, b) record_fault(control, step_number, code, a, b)
#define BAD_INDEX 1
#define DIVISION_BY_ZERO 2

FUNCTION i32 record_fault(GLOBAL Control* control, i64 step_number, i32 code, i64 a, i64 b) {
  if (ATOMIC_CAS(&control->fault, 0, code) == 0) {
    control->fault_step = (i32)step_number;
    control->fault_a = a;
    control->fault_b = b;
  }
  return 0;
}
