// One item is one element of the result, which takes its updates in order. See RowGroups for the two tables.
kernel void TYPED(scatter_in_order)(u32 count, u32 share, global const T* x, global const int* starts,
                                    global const int* positions, global const T* updates, global T* out, u32 width) {
  FOR_EACH(item, count, share) {
    T total = x[item];
    for (int i = starts[item / width]; i < starts[item / width + 1]; ++i) {
      total = TYPED(combine)(CODE(add), total, updates[positions[i] * width + item % width]);
    }
    out[item] = total;
  }
}

// One item is one element of the updates.
kernel void TYPED(scatter_atomically)(u32 count, u32 share, global const int* indices, global const T* updates,
                                      global T* out, u32 width) {
  FOR_EACH(item, count, share) TYPED(add_atomically)(out + indices[item / width] * width + item % width, updates[item]);
}
