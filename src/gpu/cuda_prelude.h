#pragma once

namespace rondo::gpu {

// What Slang's CUDA output expects to find, for the types and functions that our kernels use. Slang's own
// prelude has 9,000 lines, and doubles NVRTC's time for a kernel. Anything missing here is a compile error.
inline constexpr const char* kCudaPrelude = R"cuda(
#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
#else
#include <stdint.h>
#endif
typedef long long longlong;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long long ulonglong;

#define INLINE __device__ __forceinline__
#define SLANG_INFINITY __builtin_huge_valf()
// It guards against reordering, which NVRTC does not do.
#define precise

template <typename T, size_t N>
struct FixedArray {
  INLINE T& operator[](size_t i) { return elements[i]; }
  INLINE const T& operator[](size_t i) const { return elements[i]; }
  T elements[N];
};

template <typename To, typename From>
INLINE To slang_bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// Vectors.

struct bool2 { bool x, y; };
struct bool3 { bool x, y, z; };
struct bool4 { bool x, y, z, w; };

// Only vector types have members here, so the templates below apply to nothing else.
template <typename V> struct Lanes {};

#define VECTOR(T, N)                                                            \
  template <> struct Lanes<T##N> {                                              \
    using Scalar = T;                                                           \
    using Mask = bool##N;                                                       \
    static constexpr int kCount = N;                                            \
  };
#define VECTORS(T)                                                              \
  VECTOR(T, 2) VECTOR(T, 3) VECTOR(T, 4)                                        \
  INLINE T##2 make_##T##2(T x) { return {x, x}; }                               \
  INLINE T##3 make_##T##3(T x) { return {x, x, x}; }                            \
  INLINE T##4 make_##T##4(T x) { return {x, x, x, x}; }
VECTORS(bool) VECTORS(int) VECTORS(uint) VECTORS(float)

#define CONSTRUCTORS(T)                                                         \
  INLINE T##2 make_##T##2(T x, T y) { return {x, y}; }                          \
  INLINE T##3 make_##T##3(T x, T y, T z) { return {x, y, z}; }                  \
  INLINE T##4 make_##T##4(T x, T y, T z, T w) { return {x, y, z, w}; }
CONSTRUCTORS(bool)
#ifdef __CUDACC_RTC__  // nvcc has these.
CONSTRUCTORS(int) CONSTRUCTORS(uint) CONSTRUCTORS(float)
#endif

template <typename V, typename T = typename Lanes<V>::Scalar>
INLINE T* _slang_vector_get_element_ptr(const V* vector, int i) { return (T*)vector + i; }

template <typename V, typename T = typename Lanes<V>::Scalar>
INLINE T _slang_vector_get_element(V vector, int i) { return ((T*)&vector)[i]; }

// Returns the `Result` whose lane x is F(x), and so on.
#define EACH_LANE(Result, F, ...)                                                                            \
  if constexpr (N == 2) return Result{F(x, __VA_ARGS__), F(y, __VA_ARGS__)};                                 \
  else if constexpr (N == 3) return Result{F(x, __VA_ARGS__), F(y, __VA_ARGS__), F(z, __VA_ARGS__)};         \
  else return Result{F(x, __VA_ARGS__), F(y, __VA_ARGS__), F(z, __VA_ARGS__), F(w, __VA_ARGS__)};
#define VECTOR_FUNCTION                                                                                      \
  template <typename V, typename T = typename Lanes<V>::Scalar, typename M = typename Lanes<V>::Mask,        \
            int N = Lanes<V>::kCount> INLINE

#define UNARY_LANE(i, op) T(op a.i)
#define BINARY_LANE(i, op) T(a.i op b.i)
#define COMPARE_LANE(i, op) (a.i op b.i)
#define SELECT_LANE(i, mask) (mask.i ? a.i : b.i)
#define UNARY(op) VECTOR_FUNCTION V operator op(V a) { EACH_LANE(V, UNARY_LANE, op) }
#define BINARY(op) VECTOR_FUNCTION V operator op(V a, V b) { EACH_LANE(V, BINARY_LANE, op) }
#define COMPARE(op) VECTOR_FUNCTION M operator op(V a, V b) { EACH_LANE(M, COMPARE_LANE, op) }
// A shift's count may be of another type.
#define SHIFT(op)                                                                                            \
  template <typename V, typename C, typename T = typename Lanes<V>::Scalar, int N = Lanes<C>::kCount>        \
  INLINE V operator op(V a, C b) { EACH_LANE(V, BINARY_LANE, op) }

UNARY(-) UNARY(~) UNARY(!)
BINARY(+) BINARY(-) BINARY(*) BINARY(/) BINARY(%) BINARY(&) BINARY(|) BINARY(^) BINARY(&&) BINARY(||)
SHIFT(<<) SHIFT(>>)
COMPARE(==) COMPARE(!=) COMPARE(<) COMPARE(<=) COMPARE(>) COMPARE(>=)

VECTOR_FUNCTION V _slang_select(typename Lanes<V>::Mask mask, V a, V b) { EACH_LANE(V, SELECT_LANE, mask) }

template <typename T>
INLINE T _slang_select(bool condition, T a, T b) { return condition ? a : b; }

// Scalars.

INLINE uint F32_asuint(float x) { return __float_as_uint(x); }
INLINE int F32_asint(float x) { return __float_as_int(x); }
INLINE float U32_asfloat(uint x) { return __uint_as_float(x); }
INLINE float I32_asfloat(int x) { return __int_as_float(x); }
INLINE int U32_asint(uint x) { return x; }
INLINE uint I32_asuint(int x) { return x; }

INLINE float F32_abs(float x) { return fabsf(x); }
INLINE float F32_min(float a, float b) { return fminf(a, b); }
INLINE float F32_max(float a, float b) { return fmaxf(a, b); }
INLINE float F32_fma(float a, float b, float c) { return fmaf(a, b, c); }
INLINE float F32_floor(float x) { return floorf(x); }
INLINE float F32_ceil(float x) { return ceilf(x); }
INLINE float F32_trunc(float x) { return truncf(x); }
INLINE float F32_round(float x) { return rintf(x); }  // Slang leaves ties open, and this is one instruction.
INLINE float F32_frac(float x) { return x - floorf(x); }
INLINE float F32_sqrt(float x) { return sqrtf(x); }
INLINE float F32_rsqrt(float x) { return rsqrtf(x); }
INLINE bool F32_isnan(float x) { return isnan(x); }
INLINE bool F32_isinf(float x) { return isinf(x); }
INLINE bool F32_isfinite(float x) { return isfinite(x); }

// As accurate as Vulkan's.
INLINE float F32_exp(float x) { return __expf(x); }
INLINE float F32_exp2(float x) { return exp2f(x); }
INLINE float F32_log(float x) { return __logf(x); }
INLINE float F32_log2(float x) { return __log2f(x); }

// For users' kernels.
#define LIBRARY(name) INLINE float F32_##name(float x) { return name##f(x); }
#define LIBRARY2(name) INLINE float F32_##name(float a, float b) { return name##f(a, b); }
LIBRARY(sin) LIBRARY(cos) LIBRARY(tan) LIBRARY(asin) LIBRARY(acos) LIBRARY(atan) LIBRARY(log10)
LIBRARY(sinh) LIBRARY(cosh) LIBRARY(tanh) LIBRARY(asinh) LIBRARY(acosh) LIBRARY(atanh)
LIBRARY2(pow) LIBRARY2(atan2) LIBRARY2(fmod)
INLINE int F32_sign(float x) { return (x > 0) - (x < 0); }

INLINE int I32_abs(int x) { return x < 0 ? 0u - x : x; }
INLINE int I32_min(int a, int b) { return min(a, b); }
INLINE int I32_max(int a, int b) { return max(a, b); }
INLINE uint U32_min(uint a, uint b) { return min(a, b); }
INLINE uint U32_max(uint a, uint b) { return max(a, b); }
INLINE uint U32_countbits(uint x) { return __popc(x); }
INLINE uint U32_firstbitlow(uint x) { return __ffs(x) - 1; }
INLINE uint U32_firstbithigh(uint x) { return 31 - __clz(x); }
)cuda";

}  // namespace rondo::gpu
