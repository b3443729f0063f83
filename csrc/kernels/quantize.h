// Float and int16 values to int8 activations.
#pragma once

#include "kernels/math.h"

namespace csi::CSI_ISA {

inline void quantize(const float* input, int count, Quantization target, int8_t* out) {
  const float steps = 1 / target.scale, zero = target.zero_point + 0.5f;
  const auto rounded = [=](int i) { return truncate(load<F32>(input + i) * steps + zero); };
  const auto half = [=](int i) { return narrow(rounded(i), rounded(i + kLanes)); };
  for (int i = 0; i < count; i += kBytes) {
    store(out + i, max(narrow(half(i), half(i + 2 * kLanes)), I8{}));
  }
}

// Calls step(block, position, size) for blocks of kBytes elements. The last block overlaps the one
// before it or, where there is none, is a copy padded with zeros.
template <class Step>
CSI_INLINE void each_block(const int16_t* input, int count, const Step& step) {
  if (count < kBytes) {
    int16_t padded[kBytes] = {};
    __builtin_memcpy(padded, input, count * sizeof(int16_t));
    return step(padded, 0, count);
  }
  const int last = count - kBytes;
  _Pragma("GCC unroll 2") for (int i = 0; i < last; i += kBytes) step(input + i, i, kBytes);
  step(input + last, last, kBytes);
}

template <bool WithLowest>
CSI_INLINE int largest_of(const int16_t* input, int count) {
  I16 highest{}, lowest{};
  each_block(input, count, [&](const int16_t* block, int, int) {
    const I16 a = load<I16>(block), b = load<I16>(block + 2 * kLanes);
    highest = max(highest, max(a, b));
    if (WithLowest) lowest = min(lowest, min(a, b));
  });
  uint16_t lanes[2 * kLanes], largest = 0;
  store(lanes, max((U16)highest, -(U16)lowest));
  _Pragma("GCC unroll 1") for (const uint16_t lane : lanes) largest = max(largest, lane);
  return largest;
}

inline int largest_value(const int16_t* input, int count, bool magnitudes) {
  return magnitudes ? largest_of<true>(input, count) : largest_of<false>(input, count);
}

inline void requantize(const int16_t* input, int count, int16_t multiplier, int8_t zero_point,
                       int8_t* out) {
  const auto half = [=](const int16_t* source) {
    return multiply_q15(load<I16>(source), splat<I16>(multiplier));
  };
  each_block(input, count, [=](const int16_t* block, int i, int size) {
    const I8 bytes = pack(half(block), half(block + 2 * kLanes)) + zero_point;
    __builtin_memcpy(out + i, &bytes, size);
  });
}

}  // namespace csi::CSI_ISA
