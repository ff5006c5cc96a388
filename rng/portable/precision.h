// Sets the types and constants of the precision that SB_BITS names. Included at the top of each generic file.
#undef F
#undef K
#undef REAL
#undef INT
#undef UINT
#undef AS_REAL
#undef AS_BITS
#undef BY_PRECISION

#if SB_BITS == 32
#define BY_PRECISION(narrow, wide) narrow
#define K(literal) literal##f
#else
#define BY_PRECISION(narrow, wide) wide
#define K(literal) literal
#endif

#ifdef __OPENCL_VERSION__
#define F(name) BY_PRECISION(name##_32, name##_64)
#else
#define F(name) name
#endif

#define REAL BY_PRECISION(float, double)
#define INT BY_PRECISION(i32, i64)
#define UINT BY_PRECISION(u32, u64)
#define AS_REAL BY_PRECISION(as_float, as_double)
#define AS_BITS BY_PRECISION(as_uint, as_ulong)
