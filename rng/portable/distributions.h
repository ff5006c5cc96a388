// Turns Philox words into values. Generic, and frozen like exponential.h. One block gives one group of values.
#include "rng/portable/precision.h"

#define SB_WORDS_PER_VALUE (SB_BITS / 32)
#define SB_GROUP_SIZE (128 / SB_BITS)

SB_FUNCTION UINT F(join_words)(const u32* words) { return BY_PRECISION(words[0], words[0] | ((u64)words[1] << 32)); }

// An integer below `range` from `word`, which is that of element `index`. TensorFlow takes a remainder. We multiply
// and reject the few words that would bias the result (Lemire's method).
SB_FUNCTION UINT F(bounded)(const struct DrawSource* source, u64 index, UINT word, u64 range) {
  if (source->tensorflow != 0) return (UINT)(word % range);
  const UINT span = (UINT)range;
  for (u32 attempt = 1;; ++attempt) {
    const UINT fraction = word * span;
    if (fraction >= span || fraction >= (UINT)(0 - span) % span) {
      return BY_PRECISION((u32)(word * range >> 32), mul_hi(word, range));
    }
    const philox4x32_ctr_t block = attempt_block(source, index / SB_GROUP_SIZE, attempt);
    word = F(join_words)(block.v + index % SB_GROUP_SIZE * SB_WORDS_PER_VALUE);
  }
}

SB_FUNCTION UINT F(integer)(const struct DrawSource* source, u64 index, const u32* words) {
  return (UINT)source->low + F(bounded)(source, index, F(join_words)(words), source->range);
}

#if SB_BITS == 32 || !defined(__OPENCL_VERSION__) || defined(SB_FLOAT64)

// In [0, 1).
SB_FUNCTION REAL F(unit_uniform)(const u32* words, bool tensorflow) {
#if SB_BITS == 32
  return (float)(i32)(tensorflow ? (words[0] & 0x7fffff) << 1 : words[0] >> 8) * 0x1p-24f;
#else
  const u64 fraction = ((u64)(words[0] & 0xfffff) << 32) | words[1];
  return (double)(i64)(tensorflow ? fraction << 1 : F(join_words)(words) >> 11) * 0x1p-53;
#endif
}

// Box and Muller's transform of two values' worth of words.
SB_FUNCTION void F(normal_pair)(const u32* words, bool tensorflow, REAL* out) {
  const REAL unit = F(unit_uniform)(words, true);
  const REAL clamped = unit < K(1e-7) ? K(1e-7) : unit;
  // All bits but one go into the radius, which carries the tails further than a unit uniform would.
  const REAL fine = (REAL)(INT)((F(join_words)(words) >> 1) | 1) * BY_PRECISION(0x1p-31f, 0x1p-63);
  const REAL radius = sqrt(K(0.0) - K(2.0) * F(log_of_positive)(tensorflow ? clamped : fine, K(0.0)));
  const REAL angle = F(angle_of_turns)(F(unit_uniform)(words + SB_WORDS_PER_VALUE, tensorflow));
  out[0] = F(sine_of_small)(angle, 0) * radius;
  out[1] = F(sine_of_small)(angle, 1) * radius;
}

SB_FUNCTION void F(normal_group)(philox4x32_ctr_t block, bool tensorflow, REAL* out) {
  for (int i = 0; i < SB_GROUP_SIZE; i += 2) F(normal_pair)(block.v + i * SB_WORDS_PER_VALUE, tensorflow, out + i);
}

// Normals with |z| < 2. We draw a rejected element again; TensorFlow reads on in blocks set aside for the group.
SB_FUNCTION void F(truncated_group)(const struct DrawSource* source, u64 group, REAL* out) {
  const bool tensorflow = source->tensorflow != 0;
  u32 filled = 0;  // one bit for each element
  int next = 0;
  for (u32 attempt = 0; filled != (1U << SB_GROUP_SIZE) - 1; ++attempt) {
    REAL normals[SB_GROUP_SIZE];
    const u64 block = tensorflow ? 64 * SB_GROUP_SIZE * group + attempt : group;
    F(normal_group)(attempt_block(source, block, tensorflow ? 0 : attempt), tensorflow, normals);
    for (int i = 0; i < SB_GROUP_SIZE; ++i) {
      const int place = tensorflow ? next : i;
      if (place == SB_GROUP_SIZE || (filled >> place & 1) != 0 || fabs(normals[i]) >= 2) continue;
      out[place] = normals[i];
      filled |= 1U << place;
      ++next;
    }
  }
}

#endif
