// Interprets an elementwise Program, so that one compiled kernel serves every op and fusion. Each work-item takes
// SB_BLOCK elements through one instruction after another. See encode() for the layout of `program`.

// In the order of DType.
enum DType { kBool, kInt32, kInt64, kFloat16, kBfloat16, kFloat32, kFloat64 };

union Slot {
  float of_float[SB_BLOCK];
  i32 of_i32[SB_BLOCK];
#ifdef SB_WIDE
  i64 of_i64[SB_BLOCK];
#endif
#ifdef SB_FLOAT64
  double of_double[SB_BLOCK];
#endif
};

#ifndef SB_WIDE
#define of_i64 of_i32  // lets the conversions to int64 compile, which this program is never asked for
#endif

#define EACH for (u32 i = 0; i < n; ++i)
#define AT(slot, type) slot->JOIN(of_, type)[i]

#define LOAD_RUN(Stored, type, convert)                                 \
  if (stride == 0) {                                                    \
    const type value = convert(((global const Stored*)source)[offset]); \
    EACH slot->of_##type[(size_t)done + i] = value;                     \
  } else {                                                              \
    global const Stored* run = (global const Stored*)source + offset;   \
    EACH slot->of_##type[(size_t)done + i] = convert(run[i]);           \
  }                                                                     \
  break;

// `axes` holds a length and a stride for each axis, the innermost first. The innermost stride is 0 or 1.
SB_FUNCTION void load(global const uchar* source, int dtype, int rank, global const u32* axes, u32 first, u32 count,
                      union Slot* slot) {
  const u32 stride = axes[1];
  for (u32 done = 0, n; done < count; done += n) {
    u32 offset = 0;
    u32 rest = first + done;
    n = min(count - done, axes[0] - rest % axes[0]);
    for (int axis = 0; axis < rank; ++axis) {
      offset += rest % axes[2 * axis] * axes[2 * axis + 1];
      rest /= axes[2 * axis];
    }
    switch (dtype) {
      case kBool: LOAD_RUN(uchar, i32, )
      case kFloat16: LOAD_RUN(ushort, float, float16_value)
      case kBfloat16: LOAD_RUN(ushort, float, bfloat16_value)
#ifdef SB_WIDE
      case kInt64:
      case kFloat64: LOAD_RUN(i64, i64, )
#endif
      default: LOAD_RUN(i32, i32, )
    }
  }
}

#define STORE(Stored, type, convert)                                       \
  EACH((global Stored*)target + first)[i] = (Stored)convert(AT(slot, type)); \
  break;

SB_FUNCTION void store(global uchar* target, int dtype, u32 first, u32 n, const union Slot* slot) {
  switch (dtype) {
    case kBool: STORE(uchar, i32, )
    case kFloat16: STORE(ushort, float, float16_bits)
    case kBfloat16: STORE(ushort, float, bfloat16_bits)
#ifdef SB_WIDE
    case kInt64:
    case kFloat64: STORE(i64, i64, )
#endif
    default: STORE(i32, i32, )
  }
}

#define CASE(code, result, body)      \
  case code:                          \
    EACH {                            \
      const T a = AT(left, T);        \
      const T b = AT(right, T);       \
      const i32 mask = AT(masks, i32); \
      result r;                       \
      body;                           \
      AT(out, result) = r;            \
    }                                 \
    break;
#define REAL_CASE(name, result, body) CASE(real_##name, result, body)
#define INTEGER_CASE(name, result, body) CASE(integer_##name, result, body)
#define COMMON_CASE(name, result, body) CASE(common_##name, result, body)
#define APPROXIMATION_CASES(name, own, library) CASE(own_##name##_code, T, r = own) CASE(library_##name, T, r = library)
#define REAL_CASES SB_REAL_FORMULAS(REAL_CASE) SB_APPROXIMATIONS(APPROXIMATION_CASES) SB_COMMON_FORMULAS(COMMON_CASE)
#define INTEGER_CASES SB_INTEGER_FORMULAS(INTEGER_CASE) SB_COMMON_FORMULAS(COMMON_CASE)

#define T REAL
#define U UINT
SB_FUNCTION void execute(int code, int dtype, u32 n, const union Slot* left, const union Slot* right,
                         const union Slot* masks, union Slot* out) {
#undef SB_BITS
#define SB_BITS 32
#include "rng/portable/precision.h"
  if (dtype == kFloat32) switch (code) { REAL_CASES }
#undef T
#define T INT
  if (dtype == kInt32) switch (code) { INTEGER_CASES }
#ifdef SB_WIDE
#undef SB_BITS
#define SB_BITS 64
#include "rng/portable/precision.h"
  if (dtype == kInt64) switch (code) { INTEGER_CASES }
#endif
#ifdef SB_FLOAT64
#undef T
#define T REAL
  if (dtype == kFloat64) switch (code) { REAL_CASES }
#endif
}
#undef T
#undef U

#define IN global const uchar*
#define OUT global uchar*

kernel void map(global const u32* program, u32 count, IN in0, IN in1, IN in2, IN in3, IN in4, IN in5, IN in6, IN in7,
                IN in8, IN in9, IN in10, IN in11, OUT out0, OUT out1, OUT out2, OUT out3, OUT out4, OUT out5) {
  const u32 first = get_global_id(0) * SB_BLOCK;
  if (first >= count) return;
  const u32 n = min((u32)SB_BLOCK, count - first);
  IN inputs[12] = {in0, in1, in2, in3, in4, in5, in6, in7, in8, in9, in10, in11};
  OUT outputs[6] = {out0, out1, out2, out3, out4, out5};
  union Slot slots[SB_SLOTS];

  global const u32* word = program + 3;
  for (u32 i = 0; i < program[0]; ++i, word += 2 + 2 * word[1]) {
    load(inputs[i], word[0], word[1], word + 2, first, n, &slots[i]);
  }
  for (u32 i = 0; i < program[1]; ++i, word += 6) {
    execute(word[0], word[1], n, &slots[word[2]], &slots[word[3]], &slots[word[4]], &slots[word[5]]);
  }
  for (u32 i = 0; i < program[2]; ++i, word += 2) store(outputs[i], word[0], first, n, &slots[word[1]]);
}
