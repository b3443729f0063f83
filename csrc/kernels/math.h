// Elementwise functions on vectors. The polynomials are minimax fits. Long chains take several
// vectors a step at a time, since a CPU cannot look far enough ahead to overlap them by itself.
#pragma once

#include "kernels/api.h"
#include "simd/simd.h"

namespace csi::CSI_ISA {

constexpr int kPanelVectors = kPanel / kLanes;

CSI_INLINE int round_up(int value, int step) { return (value + step - 1) / step * step; }

template <int N, int Terms>
CSI_INLINE void polynomial(const F32 (&x)[N], const float (&lowest_first)[Terms], float scale,
                           F32 (&sum)[N]) {
  CSI_EACH(i, N) sum[i] = splat<F32>(lowest_first[Terms - 1] * scale);
  CSI_EACH(step, Terms - 1) {
    CSI_EACH(i, N) sum[i] = sum[i] * x[i] + lowest_first[Terms - 2 - step] * scale;
  }
}

CSI_INLINE F32 square_root(F32 x) {
  CSI_EACH(i, kLanes) x[i] = __builtin_sqrtf(x[i]);
  return x;
}

// Each round moves the lowest bit of a value's lane to the top of its vector's number.
template <class = void>
CSI_INLINE void transpose_tile(F32 (&x)[kLanes]) {
  CSI_EACH(round, __builtin_ctz(kLanes)) {
    Complex halves[kLanes / 2];
    CSI_EACH(i, kLanes / 2) halves[i] = split_pairs(x[2 * i], x[2 * i + 1]);
    CSI_EACH(i, kLanes / 2) x[i] = halves[i].real, x[i + kLanes / 2] = halves[i].imaginary;
  }
}

// A float's bits, read as an integer, are its logarithm interpolated linearly between powers of
// two, in units of 1 / kLogUnits octaves. This adds the missing curve and returns the distance from
// `origin` in those units, so that precision is spent on the difference alone.
// The error is 3e-7 octaves when Precise, else 8e-4.
constexpr float kLogUnits = 1 << 23;
constexpr int32_t kBitsOfOne = 0x3f800000;

template <bool Precise, int N>
CSI_INLINE void log_distance(F32 (&x)[N], I32 origin) {
  // Of the mantissa less one when Precise, else of the mantissa, which saves a step.
  constexpr float kFine[] = {0.44266644f,  -0.720554233f,  0.473324169f, -0.325140128f,
                             0.193029575f, -0.0785349169f, 0.0152090942f};
  constexpr float kRough[] = {2.06469646f, -1.05974573f, 0.159220103f};
  constexpr uint32_t kRoughAtOne = 1.16417083f * kLogUnits;
  F32 distance[N], curve[N];
  const U32 start = (U32)origin + (Precise ? 0 : kRoughAtOne);
  CSI_EACH(i, N) distance[i] = to_float((I32)((U32)x[i] - start));
  CSI_EACH(i, N) x[i] = mantissa(x[i]);
  if constexpr (Precise) {
    CSI_EACH(i, N) x[i] -= 1.0f;
    polynomial(x, kFine, kLogUnits, curve);
  } else {
    polynomial(x, kRough, kLogUnits, curve);
  }
  CSI_EACH(i, N) x[i] = distance[i] + x[i] * curve[i];
}

// gelu(x) = max(x, 0) - |x| * tail(|x|), where tail is the normal distribution's. Its eighth root
// is nearly a parabola. The error is 2e-6.
template <int N>
CSI_INLINE void gelu(F32 (&x)[N]) {
  constexpr float kRootOfTail[] = {0.917003348f,    -0.0914903013f, -0.0317230477f,
                                   -0.00110691902f, 0.00193916802f, -0.00019087921f};
  F32 distance[N], tail[N];
  CSI_EACH(i, N) distance[i] = min(abs(x[i]), splat<F32>(5.5f));
  polynomial(distance, kRootOfTail, 1, tail);
  CSI_EACH(i, 3 * N) tail[i % N] *= tail[i % N];
  CSI_EACH(i, N) x[i] = max(x[i], F32{}) - distance[i] * tail[i];
}

// The same with the tail's cube root as a straight line, fitted so that the error has no bias where
// most values lie. It is 0.003 there and 0.008 at most. x is in units of 2^headroom / kGeluSteps.
// A table would be a little faster on a Pi 5, but raises the error of the logits by half.
template <int N>
CSI_INLINE void gelu(I16 (&x)[N], int headroom) {
  constexpr uint16_t kRootOfTailAtZero = 26401;
  const U16 reach = splat<U16>(uint16_t(kRootOfTailAtZero >> headroom));
  I16 distance[N], tail[N];
  CSI_EACH(i, N) distance[i] = abs(x[i]);
  CSI_EACH(i, N) tail[i] = (I16)(subtract_to_zero(reach, (U16)distance[i]) << headroom);
  CSI_EACH(i, N) tail[i] = multiply_q15(multiply_q15(tail[i], tail[i]), tail[i]);
  CSI_EACH(i, N) tail[i] = multiply_q15(distance[i], tail[i]);
  CSI_EACH(i, N) x[i] = max(x[i], I16{}) - tail[i];
}

CSI_INLINE F32 hardswish(F32 x) {
  return x * min(max(x * (1.0f / 6) + 0.5f, F32{}), splat<F32>(1.0f));
}

}  // namespace csi::CSI_ISA
