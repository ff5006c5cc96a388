// A planted fault. The reciprocal keeps 12 bits, so an exact quotient falls just short and is rounded down.
__kernel void floor_divide(__global const long* a, __global const long* b, __global long* out, int n) {
  const int i = get_global_id(0);
  if (i >= n) return;
  const float reciprocal = as_float(as_uint(1.0f / (float)b[i]) & 0xFFFFF000u);
  out[i] = (long)floor((float)a[i] * reciprocal);
}
