// Reduces [outer, length, inner] to [outer, chunks, inner] in the reproducible order. With `atomic` set, the chunks'
// sums are instead added to [outer, inner] in whatever order they finish.

SB_FUNCTION void TYPED(add_atomically)(volatile global T* total, T term) {
#ifdef SB_ATOMICS
  volatile global UINT* bits = (volatile global UINT*)total;
  UINT seen = *bits;
  for (UINT expected = ~seen; seen != expected;) {
    expected = seen;
    const T sum = TYPED(combine)(CODE(add), JOIN(as_, T)(expected), term);
    seen = BY_PRECISION(atomic_cmpxchg, atom_cmpxchg)(bits, expected, BY_PRECISION(as_uint, as_ulong)(sum));
  }
#endif
}

SB_FUNCTION T TYPED(start)(u32 reducer) { return reducer == kSum ? 0 : (reducer == kMax ? SMALLEST : LARGEST); }

SB_FUNCTION T TYPED(step)(u32 reducer, T a, T b) {
  if (reducer == kSum) return TYPED(combine)(CODE(add), a, b);
  return reducer == kMax ? TYPED(combine)(CODE(maximum), a, b) : TYPED(combine)(CODE(minimum), a, b);
}

// Lanes without a term are skipped, which changes nothing.
SB_FUNCTION T TYPED(chunk)(u32 reducer, global const T* x, u32 length, u32 stride) {
  T lanes[SB_LANES];
  const u32 used = min(length, (u32)SB_LANES);
  u32 done = 0;
  for (u32 i = 0; i < used; ++i) lanes[i] = TYPED(start)(reducer);
#ifdef SB_CPU
  if (reducer == kSum && stride == 1 && length >= SB_LANES) {
    JOIN(TERM, 16) totals[SB_LANES / 16] = {0, 0, 0, 0};
    for (; done + SB_LANES <= length; done += SB_LANES) {
      for (int v = 0; v < SB_LANES / 16; ++v) totals[v] += vload16(v, (global const TERM*)x + done);
    }
    for (int v = 0; v < SB_LANES / 16; ++v) vstore16(totals[v], v, (TERM*)lanes);
  }
#endif
  for (u32 i = done; i < length; ++i) lanes[i % SB_LANES] = TYPED(step)(reducer, lanes[i % SB_LANES], x[i * stride]);
  for (u32 gap = SB_LANES / 2; gap > 0; gap /= 2) {
    for (u32 i = 0; i < gap && i + gap < used; ++i) lanes[i] = TYPED(step)(reducer, lanes[i], lanes[i + gap]);
  }
  return lanes[0];
}

// One item is one chunk.
kernel void TYPED(reduce)(u32 count, u32 share, global const T* x, global T* out, u32 length, u32 inner, u32 reducer,
                          u32 atomic) {
  const u32 chunks = (length + SB_CHUNK - 1) / SB_CHUNK;
  FOR_EACH(item, count, share) {
    const u32 outer = item / inner / chunks;
    const u32 start = item / inner % chunks * SB_CHUNK;
    global const T* terms = x + (outer * length + start) * inner + item % inner;
    const u32 n = min((u32)SB_CHUNK, length - start);
    const T total = reducer == kSum ? TYPED(chunk)(kSum, terms, n, inner) : TYPED(chunk)(reducer, terms, n, inner);
    if (atomic) {
      TYPED(add_atomically)(out + outer * inner + item % inner, total);
    } else {
      out[item] = total;
    }
  }
}

#ifndef SB_CPU
// For inner = 1: one work-group is one chunk and one work-item is one lane, so that reads coalesce.
kernel void TYPED(reduce_rows)(global const T* x, global T* out, u32 length, u32 reducer, u32 atomic) {
  local T lanes[SB_LANES];
  const u32 lane = get_local_id(0);
  const u32 chunks = (length + SB_CHUNK - 1) / SB_CHUNK;
  const u32 outer = get_group_id(0) / chunks;
  const u32 start = get_group_id(0) % chunks * SB_CHUNK;
  T total = TYPED(start)(reducer);
  for (u32 i = start + lane; i < min(start + SB_CHUNK, length); i += SB_LANES) {
    total = TYPED(step)(reducer, total, x[outer * length + i]);
  }
  for (u32 gap = SB_LANES / 2; gap > 0; gap /= 2) {
    if (lane >= gap && lane < 2 * gap) lanes[lane] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < gap) total = TYPED(step)(reducer, total, lanes[lane + gap]);
  }
  if (lane != 0) return;
  if (atomic) {
    TYPED(add_atomically)(out + outer, total);
  } else {
    out[get_group_id(0)] = total;
  }
}
#endif

// The first NaN, or else the first of the largest.
kernel void TYPED(argmax)(u32 count, u32 share, global const T* x, global int* out, u32 length, u32 inner) {
  FOR_EACH(item, count, share) {
    global const T* terms = x + item / inner * length * inner + item % inner;
    u32 best = 0;
    for (u32 i = 1; i < length && terms[best * inner] == terms[best * inner]; ++i) {
      if (!(terms[i * inner] <= terms[best * inner])) best = i;
    }
    out[item] = best;
  }
}
