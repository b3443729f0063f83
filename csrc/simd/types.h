// Vector types of CSI_VECTOR_BYTES bytes, and the operations that the compiler derives by itself.
//
// Everything in simd/ and kernels/ is compiled once per ISA, inside the namespace CSI_ISA. None of
// it may use the standard library's inline functions: the linker keeps one copy of those, which
// could be the one compiled for a newer CPU.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CSI_INLINE inline __attribute__((always_inline))
// A loop that is unrolled whole, so that arrays indexed by it can live in registers.
#define CSI_EACH(i, count) _Pragma("GCC unroll 64") for (int i = 0; i < (count); ++i)

namespace csi::CSI_ISA {

constexpr int kBytes = CSI_VECTOR_BYTES;
constexpr int kLanes = kBytes / 4;

typedef float F32 __attribute__((vector_size(kBytes)));
typedef int32_t I32 __attribute__((vector_size(kBytes)));
typedef uint32_t U32 __attribute__((vector_size(kBytes)));
typedef int16_t I16 __attribute__((vector_size(kBytes)));
typedef uint16_t U16 __attribute__((vector_size(kBytes)));
typedef int8_t I8 __attribute__((vector_size(kBytes)));
typedef uint8_t U8 __attribute__((vector_size(kBytes)));

typedef int8_t PanelBytes __attribute__((vector_size(16)));

struct Complex {
  F32 real, imaginary;
  CSI_INLINE F32 sum() const { return real + imaginary; }
  CSI_INLINE F32 power() const { return real * real + imaginary * imaginary; }
  CSI_INLINE Complex& operator+=(Complex other) {
    real += other.real, imaginary += other.imaginary;
    return *this;
  }
};

template <class Vector>
CSI_INLINE Vector load(const void* source) {
  Vector value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

template <class Vector>
CSI_INLINE void store(void* target, Vector value) {
  __builtin_memcpy(target, &value, sizeof value);
}

template <class Vector, class Scalar>
CSI_INLINE Vector splat(Scalar value) {
  return value - Vector{};
}

template <class T>
CSI_INLINE T min(T a, T b) {
  return a < b ? a : b;
}

template <class T>
CSI_INLINE T max(T a, T b) {
  return a > b ? a : b;
}

CSI_INLINE F32 abs(F32 x) { return (F32)((I32)x & 0x7fffffff); }
CSI_INLINE I16 abs(I16 x) { return x < 0 ? -x : x; }
CSI_INLINE F32 to_float(I32 x) { return __builtin_convertvector(x, F32); }
CSI_INLINE I32 truncate(F32 x) { return __builtin_convertvector(x, I32); }

// An ISA may overload these templates with something quicker.

// The squared magnitudes of a vector's worth of complex numbers.
CSI_INLINE F32 pair_sums(F32 a, F32 b);
template <class = void>
CSI_INLINE F32 load_pair_squares(const char* source) {
  const F32 a = load<F32>(source), b = load<F32>(source + kBytes);
  return pair_sums(a * a, b * b);
}

template <class Bytes>
CSI_INLINE U16 add_byte_pairs(U16 sums, Bytes x) {
  return sums + ((U16)x & 0xff) + ((U16)x >> 8);
}

// A store to an aligned target that need not pass through the caches, nor read the target first.
// Other threads see it after end_streaming().
template <class Floats>
CSI_INLINE void stream(float* target, Floats value) {
  store(target, value);
}
template <class = void>
CSI_INLINE void end_streaming() {}

// From 1 up to 2.
template <class Floats>
CSI_INLINE F32 mantissa(Floats x) {
  return (F32)(((I32)x & 0x7fffff) | 0x3f800000);
}

// narrow() for values that are known to fit.
CSI_INLINE I16 narrow(I32 a, I32 b);
CSI_INLINE I8 narrow(I16 a, I16 b);
template <class Wide>
CSI_INLINE auto pack(Wide a, Wide b) {
  return narrow(a, b);
}

// Sixteen values, saturated.
template <class Wide>
CSI_INLINE PanelBytes narrow_panel(const Wide (&x)[4]) {
  return narrow(narrow(x[0], x[1]), narrow(x[2], x[3]));
}

// A vector's worth of smaller integers.
template <class Small>
CSI_INLINE I32 load_widened(const Small* source) {
  I32 x{};
  CSI_EACH(i, kLanes) x[i] = source[i];
  return x;
}

// pack() for floats that are rounded by adding kRounder, which leaves the integer in the low
// bits.
constexpr float kRounder = 0x1.8p23f;
template <class Floats>
CSI_INLINE I16 pack_rounded(Floats a, Floats b) {
  const I32 zero = (I32)splat<F32>(kRounder);
  return narrow((I32)((U32)a - (U32)zero), (I32)((U32)b - (U32)zero));
}

}  // namespace csi::CSI_ISA
