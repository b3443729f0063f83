// The activation functions of the general stages, in float.
#pragma once

#include "kernels/math.h"

namespace csi::CSI_ISA {

// x is split into n ln 2 + r, and n goes straight into the exponent. The relative error is 3e-7,
// and 4e-6 at the ends of the range.
template <int N>
CSI_INLINE void exponential(F32 (&x)[N]) {
  constexpr float kOfRemainder[] = {1.0f,         0.999999707f,  0.499991495f,
                                    0.166676362f, 0.0418979295f, 0.00829031464f};
  F32 octaves[N], curve[N];
  CSI_EACH(i, N) x[i] = min(max(x[i], splat<F32>(-86.0f)), splat<F32>(88.0f));
  CSI_EACH(i, N) octaves[i] = x[i] * 1.44269504f + kRounder;
  CSI_EACH(i, N) x[i] -= (octaves[i] - kRounder) * 0.693147181f;
  polynomial(x, kOfRemainder, 1, curve);
  CSI_EACH(i, N) x[i] = (F32)((U32)curve[i] + ((U32)octaves[i] << 23));
}

// top / (1 + exp(-slope * x))
template <int N>
CSI_INLINE void logistic(F32 (&x)[N], float slope = 1, float top = 1) {
  // Further out, products of the results would be denormal, which some CPUs take long over.
  CSI_EACH(i, N) x[i] = min(x[i] * -slope, splat<F32>(30.0f));
  exponential(x);
  CSI_EACH(i, N) x[i] = top / (1.0f + x[i]);
}

template <int N>
CSI_INLINE void hyperbolic_tangent(F32 (&x)[N]) {
  logistic(x, 2, 2);
  CSI_EACH(i, N) x[i] -= 1.0f;
}

constexpr int kTogether = 4;  // vectors

template <class Function>
CSI_INLINE void apply_together(float* values, int count, const Function& function) {
  for (float* const stop = values + count; values < stop; values += kTogether * kLanes) {
    F32 x[kTogether];
    CSI_EACH(i, kTogether) x[i] = load<F32>(values + i * kLanes);
    function(x);
    CSI_EACH(i, kTogether) store(values + i * kLanes, x[i]);
  }
}

template <class Function>
CSI_INLINE void apply_to_each(float* values, int count, const Function& function) {
  apply_together(values, count, [&](F32(&x)[kTogether]) {
    CSI_EACH(i, kTogether) x[i] = function(x[i]);
  });
}

CSI_INLINE void silu(F32 (&x)[kTogether]) {
  F32 gates[kTogether];
  CSI_EACH(i, kTogether) gates[i] = x[i];
  logistic(gates);
  CSI_EACH(i, kTogether) x[i] *= gates[i];
}

// -88 for zero, and NaN below it.
CSI_INLINE void natural_logarithm(F32 (&x)[kTogether]) {
  I32 undefined[kTogether];
  CSI_EACH(i, kTogether) undefined[i] = ~(x[i] >= 0.0f);
  log_distance<true>(x, splat<I32>(kBitsOfOne));
  CSI_EACH(i, kTogether) x[i] = (F32)((I32)(x[i] * (0.69314718056f / kLogUnits)) | undefined[i]);
}

// It runs on to a multiple of kTogether vectors. Limits are left to whoever stores the values.
inline void activate(Activation activation, float slope, float* values, int count) {
  using Vectors = F32(&)[kTogether];
  switch (activation) {
    case Activation::kClamp:
      return;
    case Activation::kLeakyRelu:
      return apply_to_each(values, count, [=](F32 x) { return x > 0.0f ? x : x * slope; });
    case Activation::kGelu:
      return apply_together(values, count, [](Vectors x) { gelu(x); });
    case Activation::kSilu:
      return apply_together(values, count, [](Vectors x) { silu(x); });
    case Activation::kSigmoid:
      return apply_together(values, count, [](Vectors x) { logistic(x); });
    case Activation::kTanh:
      return apply_together(values, count, [](Vectors x) { hyperbolic_tangent(x); });
    case Activation::kHardswish:
      return apply_to_each(values, count, [](F32 x) { return hardswish(x); });
    case Activation::kExp:
      return apply_together(values, count, [](Vectors x) { exponential(x); });
    case Activation::kLog:
      return apply_together(values, count, [](Vectors x) { natural_logarithm(x); });
    case Activation::kSqrt:
      return apply_to_each(values, count, [](F32 x) { return square_root(x); });
    case Activation::kAbs:
      return apply_to_each(values, count, [](F32 x) { return abs(x); });
  }
}

}  // namespace csi::CSI_ISA
