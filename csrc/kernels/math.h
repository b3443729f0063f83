// Elementwise functions on vectors. The polynomials are minimax fits.
#pragma once

#include "kernels/api.h"
#include "simd/simd.h"

namespace csi::CSI_ISA {

CSI_INLINE int round_up(int value, int step) { return (value + step - 1) / step * step; }

template <int N>
CSI_INLINE F32 polynomial(F32 x, const float (&lowest_first)[N], float scale = 1) {
  F32 sum = splat<F32>(lowest_first[N - 1] * scale);
  CSI_UNROLL for (int i = N - 2; i >= 0; --i) sum = sum * x + lowest_first[i] * scale;
  return sum;
}

CSI_INLINE F32 square_root(F32 x) {
  CSI_UNROLL for (int i = 0; i < kLanes; ++i) x[i] = __builtin_sqrtf(x[i]);
  return x;
}

// A float's bits, read as an integer, are its logarithm interpolated linearly between powers of
// two, in units of 1 / kLogUnits octaves. This adds the missing curve and returns the distance from
// `origin` in those units, so that precision is spent on the difference alone.
// The error is 3e-7 octaves when Precise, else 1e-4.
constexpr float kLogUnits = 1 << 23;
constexpr int32_t kBitsOfOne = 0x3f800000;

template <bool Precise>
CSI_INLINE F32 log_distance(F32 x, I32 origin) {
  constexpr float kRough[] = {0.43872573f, -0.677783926f, 0.321188857f, -0.0821306608f};
  constexpr float kFine[] = {0.44266644f,  -0.720554233f,  0.473324169f, -0.325140128f,
                             0.193029575f, -0.0785349169f, 0.0152090942f};
  const F32 fraction = (F32)(((I32)x & 0x7fffff) | kBitsOfOne) - 1.0f;
  const F32 curve =
      Precise ? polynomial(fraction, kFine, kLogUnits) : polynomial(fraction, kRough, kLogUnits);
  return to_float((I32)((U32)x - (U32)origin)) + fraction * curve;
}

// gelu(x) = max(x, 0) - |x| * tail(|x|), where tail is the normal distribution's. Its eighth root
// is nearly a parabola. The error is 2e-6.
CSI_INLINE F32 gelu(F32 x) {
  constexpr float kRootOfTail[] = {0.917003348f,    -0.0914903013f, -0.0317230477f,
                                   -0.00110691902f, 0.00193916802f, -0.00019087921f};
  const F32 distance = min(abs(x), splat<F32>(5.5f));
  F32 tail = polynomial(distance, kRootOfTail);
  CSI_UNROLL for (int i = 0; i < 3; ++i) tail *= tail;
  return max(x, F32{}) - distance * tail;
}

// The same with the tail's fourth root as a straight line. The error is 0.004, a tenth of a usual
// output step. One unit of x is kGeluUnit / 2^headroom.
CSI_INLINE I16 gelu(I16 x, int headroom) {
  constexpr uint16_t kRootOfTailAtZero = 28210;
  const I16 distance = abs(x);
  const U16 reach = splat<U16>(uint16_t(kRootOfTailAtZero >> headroom));
  I16 tail = (I16)(subtract_to_zero(reach, (U16)distance) << headroom);
  CSI_UNROLL for (int i = 0; i < 2; ++i) tail = multiply_q15(tail, tail);
  return max(x, I16{}) - multiply_q15(distance, tail);
}

CSI_INLINE F32 hardswish(F32 x) {
  return x * min(max(x * (1.0f / 6) + 0.5f, F32{}), splat<F32>(1.0f));
}

// Four vectors, already scaled and raised by the zero point plus one half, as activations.
CSI_INLINE I8 to_activations(const F32 (&x)[4]) {
  const I16 low = narrow(truncate(x[0]), truncate(x[1]));
  const I16 high = narrow(truncate(x[2]), truncate(x[3]));
  return max(restore_order(narrow(low, high)), I8{});
}

}  // namespace csi::CSI_ISA
