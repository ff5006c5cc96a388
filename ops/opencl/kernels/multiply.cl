// Matrix products in which each result is one chain of fused multiply-adds along k. The host sets the size of a tile,
// SB_TILE_ROWS by SB_TILE_COLUMNS. Reads beyond an edge are clamped to it, and their results are dropped.

kernel void TYPED(multiply)(global const TERM* a, u32 a_batch, u32 a_row, u32 a_column, global const TERM* b, u32 b_batch,
                            u32 b_row, u32 b_column, global TERM* c, u32 m, u32 n, u32 k) {
  const u32 down = (m + SB_TILE_ROWS - 1) / SB_TILE_ROWS;
  const u32 across = (n + SB_TILE_COLUMNS - 1) / SB_TILE_COLUMNS;
  const u32 member = get_group_id(0) / down / across;
  const u32 top = get_group_id(0) % down * SB_TILE_ROWS;
  const u32 left = get_group_id(0) / down % across * SB_TILE_COLUMNS;
  a += member * a_batch;
  b += member * b_batch;
  c += member * m * n;

#ifdef SB_CPU
  // One work-item keeps the tile in vector registers.
  typedef JOIN(TERM, 16) Row;
  const u32 width = min(16U, n - left);
  Row totals[SB_TILE_ROWS];
  global const TERM* rows[SB_TILE_ROWS];
  TERM edge[16] = {0};
#pragma unroll
  for (u32 i = 0; i < SB_TILE_ROWS; ++i) {
    totals[i] = 0;
    rows[i] = a + min(top + i, m - 1) * a_row;
  }
  for (size_t l = 0; l < k; ++l) {
    Row right;
    if (width == 16 && b_column == 1) {
      right = vload16(0, b + l * b_row + left);
    } else {
      for (u32 j = 0; j < width; ++j) edge[j] = b[l * b_row + (left + j) * b_column];
      right = vload16(0, edge);
    }
#pragma unroll
    for (u32 i = 0; i < SB_TILE_ROWS; ++i) totals[i] = MULTIPLY_ADD((Row)rows[i][l * a_column], right, totals[i]);
  }
#pragma unroll
  for (u32 i = 0; i < SB_TILE_ROWS; ++i) {
    vstore16(totals[i], 0, edge);
    for (u32 j = 0; top + i < m && j < width; ++j) c[(top + i) * n + left + j] = edge[j];
  }
#else
  // 8 by 8 work-items stage 8 steps of k in local memory, and each computes 2 by 2 results.
  local TERM a_tile[SB_TILE_ROWS][8];
  local TERM b_tile[8][SB_TILE_COLUMNS];
  const u32 x = get_local_id(0) % 8;
  const u32 y = get_local_id(0) / 8;
  TERM totals[2][2] = {{0, 0}, {0, 0}};
  for (u32 start = 0; start < k; start += 8) {
    for (u32 i = 0; i < 2; ++i) {
      a_tile[y + 8 * i][x] = a[min(top + y + 8 * i, m - 1) * a_row + min(start + x, k - 1) * a_column];
      b_tile[y][x + 8 * i] = b[min(start + y, k - 1) * b_row + min(left + x + 8 * i, n - 1) * b_column];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (u32 l = 0; l < min(8U, k - start); ++l) {
      for (u32 i = 0; i < 2; ++i) {
        for (u32 j = 0; j < 2; ++j) totals[i][j] = MULTIPLY_ADD(a_tile[y + 8 * i][l], b_tile[l][x + 8 * j], totals[i][j]);
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  for (u32 i = 0; i < 2; ++i) {
    for (u32 j = 0; j < 2; ++j) {
      if (top + y + 8 * i < m && left + x + 8 * j < n) c[(top + y + 8 * i) * n + left + x + 8 * j] = totals[i][j];
    }
  }
#endif
}
