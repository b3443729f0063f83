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

// Calls step(block, position, size) for blocks of four vectors. The last block overlaps the one
// before it or, where there is none, is a copy padded with zeros.
template <class Step>
CSI_INLINE void each_block(const int16_t* input, int count, const Step& step) {
  constexpr int kBlock = 2 * kBytes;
  I16 block[4] = {};
  const auto take = [&](ptrdiff_t at) {
    CSI_EACH(v, 4) block[v] = load<I16>(input + at + v * 2 * kLanes);
    step(block, at, kBlock);
  };
  if (count < kBlock) {
    I16 padded[4] = {};
    __builtin_memcpy(padded, input, count * sizeof(int16_t));
    return step(padded, 0, count);
  }
  const ptrdiff_t last = count - kBlock;
  for (ptrdiff_t at = 0; at < last; at += kBlock) take(at);
  take(last);
}

template <bool WithLowest>
CSI_INLINE int largest_of(const int16_t* input, int count) {
  I16 highest[4] = {}, lowest[4] = {};
  each_block(input, count, [&](const I16(&block)[4], ptrdiff_t, int) {
    CSI_EACH(v, 4) highest[v] = max(highest[v], block[v]);
    CSI_EACH(v, 4 * WithLowest) lowest[v] = min(lowest[v], block[v]);
  });
  U16 sizes{};
  CSI_EACH(v, 4) sizes = max(sizes, max((U16)highest[v], -(U16)lowest[v]));
  uint16_t lanes[2 * kLanes], largest = 0;
  store(lanes, sizes);
  _Pragma("GCC unroll 1") for (const uint16_t lane : lanes) largest = max(largest, lane);
  return largest;
}

inline int largest_value(const int16_t* input, int count, bool magnitudes) {
  return magnitudes ? largest_of<true>(input, count) : largest_of<false>(input, count);
}

inline void requantize(const int16_t* input, int count, int16_t multiplier, int8_t zero_point,
                       int8_t* out) {
  each_block(input, count, [=](const I16(&block)[4], ptrdiff_t at, int size) {
    const auto scaled = [&](int v) { return multiply_q15(block[v], splat<I16>(multiplier)); };
    const I8 bytes[] = {pack(scaled(0), scaled(1)) + zero_point,
                        pack(scaled(2), scaled(3)) + zero_point};
    if (size < 2 * kBytes) return void(__builtin_memcpy(out + at, bytes, size));
    CSI_EACH(v, 2) store(out + at + v * kBytes, bytes[v]);
  });
}

}  // namespace csi::CSI_ISA
