// One item is one Philox block, and so one group of values. `out` has room for the whole of the last group.
kernel void draw(u32 groups, u32 share, global UINT* out, u64 key, u64 high, u64 offset, u64 low, u64 range, u32 kind,
                 u32 tensorflow) {
  const struct DrawSource source = {key, high, offset, low, range, kind, tensorflow};
  FOR_EACH(group, groups, share) {
    const philox4x32_ctr_t block = attempt_block(&source, group, 0);
    const u32 first = group * SB_GROUP_SIZE;
    if (kind == kIntegerDraw) {
      for (int i = 0; i < SB_GROUP_SIZE; ++i) out[first + i] = F(integer)(&source, first + i, block.v + i * SB_WORDS_PER_VALUE);
      continue;
    }
#if SB_BITS == 32 || defined(SB_FLOAT64)
    REAL values[SB_GROUP_SIZE];
    if (kind == kUniformDraw) {
      for (int i = 0; i < SB_GROUP_SIZE; ++i) values[i] = F(unit_uniform)(block.v + i * SB_WORDS_PER_VALUE, tensorflow);
    } else if (kind == kNormalDraw) {
      F(normal_group)(block, tensorflow, values);
    } else {
      F(truncated_group)(&source, group, values);
    }
    for (int i = 0; i < SB_GROUP_SIZE; ++i) out[first + i] = AS_BITS(values[i]);
#endif
  }
}
