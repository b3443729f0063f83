// Float and int16 values to int8 activations.
#pragma once

#include "kernels/math.h"

namespace csi::CSI_ISA {

CSI_INLINE I8 to_activations(I16 low, I16 high) { return max(narrow(low, high), I8{}); }

inline void quantize(const float* input, int count, Quantization target, int8_t* out) {
  const float steps = 1 / target.scale, zero = target.zero_point + 0.5f;
  const auto rounded = [=](int i) { return truncate(load<F32>(input + i) * steps + zero); };
  const auto half = [=](int i) { return narrow(rounded(i), rounded(i + kLanes)); };
  for (int i = 0; i < count; i += kBytes) {
    store(out + i, to_activations(half(i), half(i + 2 * kLanes)));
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

inline int largest_magnitude(const int16_t* input, int count) {
  U16 low{}, high{};
  each_block(input, count, [&](const int16_t* block, int, int) {
    low = max(low, (U16)abs(load<I16>(block)));
    high = max(high, (U16)abs(load<I16>(block + 2 * kLanes)));
  });
  uint16_t lanes[2 * kLanes], largest = 0;
  store(lanes, max(low, high));
  _Pragma("GCC unroll 1") for (const uint16_t lane : lanes) largest = max(largest, lane);
  return largest;
}

inline void requantize(const int16_t* input, int count, int16_t multiplier, int16_t zero_point,
                       int8_t* out) {
  const auto half = [=](const int16_t* source) {
    return multiply_q15(load<I16>(source), splat<I16>(multiplier)) + zero_point;
  };
  each_block(input, count, [=](const int16_t* block, int i, int size) {
    const I8 bytes = to_activations(half(block), half(block + 2 * kLanes));
    __builtin_memcpy(out + i, &bytes, size);
  });
}

}  // namespace csi::CSI_ISA
