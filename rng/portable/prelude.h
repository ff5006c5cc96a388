// Files in the portable/ folders are compiled both as C++ and as OpenCL C, so that the host and the devices run the
// same source. This file supplies what the two languages spell differently.
//
// Generic files are included once per precision, with SB_BITS set to 32 or 64. In OpenCL C, F(name) appends _32 or
// _64 to a name; in C++ the files are included inside a struct for each precision.
#pragma once

#ifdef __OPENCL_VERSION__

#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define SB_FUNCTION static inline __attribute__((always_inline))
#define SB_TABLE __constant

typedef int i32;
typedef uint u32;
typedef long i64;
typedef ulong u64;

#else

#include <bit>
#include <cmath>
#include <cstdint>

// Inlining lets each SIMD target vectorise its own copy.
#define SB_FUNCTION static inline __attribute__((always_inline))
#define SB_TABLE inline constexpr

namespace samebits::portable {

using i32 = std::int32_t;
using u32 = std::uint32_t;
using i64 = std::int64_t;
using u64 = std::uint64_t;

using std::copysign;
using std::fabs;
using std::floor;
using std::fma;
using std::sqrt;

SB_FUNCTION u32 as_uint(float x) { return __builtin_bit_cast(u32, x); }
SB_FUNCTION u64 as_ulong(double x) { return __builtin_bit_cast(u64, x); }
SB_FUNCTION float as_float(u32 x) { return __builtin_bit_cast(float, x); }
SB_FUNCTION double as_double(u64 x) { return __builtin_bit_cast(double, x); }
SB_FUNCTION u32 abs(i32 x) { return x < 0 ? 0 - static_cast<u32>(x) : x; }
SB_FUNCTION u64 abs(i64 x) { return x < 0 ? 0 - static_cast<u64>(x) : x; }
SB_FUNCTION u64 mul_hi(u64 a, u64 b) { return static_cast<u64>((static_cast<__uint128_t>(a) * b) >> 64); }

}  // namespace samebits::portable

#endif
