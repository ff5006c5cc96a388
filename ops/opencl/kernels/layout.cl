// Kernels that move elements of any size.

#define COPY_RUN(Bits)                                                                                     \
  for (int i = 0; i < n; ++i) ((global Bits*)target)[to + i * to_step] = ((global const Bits*)source)[from + i * from_step]; \
  break;

SB_FUNCTION void copy_run(global const uchar* source, int from, int from_step, global uchar* target, int to, int to_step,
                          int n, u32 size) {
  switch (size) {
    case 1: COPY_RUN(uchar)
    case 2: COPY_RUN(ushort)
    case 4: COPY_RUN(uint)
    default: COPY_RUN(ulong)
  }
}

// `axes` holds a length, a source stride and a target stride for each axis, the innermost first.
kernel void copy(u32 count, u32 share, global const uchar* source, int source_offset, global uchar* target,
                 int target_offset, global const int* axes, int rank, u32 size) {
  const u32 first = get_global_id(0) * share;
  const u32 end = min(first + share, count);
  for (u32 item = first, n; item < end; item += n) {
    int from = source_offset;
    int to = target_offset;
    int rest = item;
    for (int axis = 0; axis < rank; ++axis) {
      from += rest % axes[3 * axis] * axes[3 * axis + 1];
      to += rest % axes[3 * axis] * axes[3 * axis + 2];
      rest /= axes[3 * axis];
    }
    n = min(end - item, axes[0] - item % axes[0]);
    copy_run(source, from, axes[1], target, to, axes[2], n, size);
  }
}

kernel void gather(u32 count, u32 share, global const uchar* x, global const int* indices, global uchar* out, u32 width,
                   u32 size) {
  const u32 first = get_global_id(0) * share;
  const u32 end = min(first + share, count);
  for (u32 item = first, n; item < end; item += n) {
    n = min(end - item, width - item % width);
    copy_run(x, indices[item / width] * width + item % width, 1, out, item, 1, n, size);
  }
}
