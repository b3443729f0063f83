// The float layers that work on a map of tokens.
#pragma once

#include "kernels/math.h"

namespace csi::CSI_ISA {

inline void layer_norm(const NormArgs& given) {
  constexpr float kVarianceEpsilon = 1e-5f;  // PyTorch's default
  const NormArgs args = given;
  const float per_channel = 1.0f / args.channels;
  // 1 for the real channels of the last panel and 0 for its padding.
  float real[kPanel];
  const int last_panel = args.pitch - kPanel;
  for (int c = 0; c < kPanel; ++c) real[c] = last_panel + c < args.channels;
  for (int token = 0; token < args.tokens; ++token) {
    const float* input = args.input + ptrdiff_t{token} * args.pitch;
    float* out = args.out + ptrdiff_t{token} * args.pitch;
    F32 sum{}, squares{};
    for (int c = 0; c < args.pitch; c += kLanes) sum += load<F32>(input + c);
    const float mean = sum_lanes(sum) * per_channel;
    for (int c = 0; c < args.pitch; c += kLanes) {
      F32 centered = load<F32>(input + c) - mean;
      if (c >= last_panel) centered *= load<F32>(real + c - last_panel);
      squares += centered * centered;
    }
    const float scale = 1 / __builtin_sqrtf(sum_lanes(squares) * per_channel + kVarianceEpsilon);
    for (int c = 0; c < args.pitch; c += kLanes) {
      const F32 standardized = (load<F32>(input + c) - mean) * scale;
      store(out + c, standardized * load<F32>(args.weight + c) + load<F32>(args.bias + c));
    }
  }
}

// Walks down each column, so that an input row is loaded once for the three outputs that use it.
inline void depthwise_hardswish(const DepthwiseArgs& given) {
  const DepthwiseArgs args = given;
  const ptrdiff_t pitch = args.pitch, input_row = (args.columns + 2) * pitch;
  for (int c = 0; c < pitch; c += kLanes) {
    F32 weights[3][3];
    CSI_EACH(k, 9) {
      weights[k / 3][k % 3] = load<F32>(args.weights + k * pitch + c);
    }
    const F32 bias = load<F32>(args.bias + c);
    for (int column = 0; column < args.columns; ++column) {
      const float* input = args.input + column * pitch + c;
      float* out = args.out + column * pitch + c;
      F32 above = bias, level = bias;
      for (int row = 0; row < args.rows + 2; ++row, input += input_row) {
        F32 below = bias;
        CSI_EACH(k, 3) {
          const F32 x = load<F32>(input + k * pitch);
          above += x * weights[2][k], level += x * weights[1][k], below += x * weights[0][k];
        }
        if (row >= 2) store(out + (row - 2) * args.columns * pitch, hardswish(above));
        above = level, level = below;
      }
    }
  }
}

CSI_INLINE void add_to(float* __restrict sums, const float* terms, int count) {
  for (int i = 0; i < count; ++i) sums[i] += terms[i];
}

// A box filter whose padding is not counted: down the rows, then along them.
inline void average_pool(const PoolArgs& args) {
  const int radius = args.radius, length = args.columns * args.channels;
  const int margin = radius * args.channels;
  float* __restrict shares = args.scratch;
  float* column_sums = shares + length + margin;
  for (int column = 0; column < args.columns; ++column) {
    const int count = min(column + radius, args.columns - 1) - max(column - radius, 0) + 1;
    for (int c = 0; c < args.channels; ++c) shares[column * args.channels + c] = 1.0f / count;
  }
  for (int i = 0; i < margin; ++i) column_sums[-1 - i] = column_sums[length + i] = 0;
  for (int row = 0; row < args.rows; ++row) {
    const int top = max(row - radius, 0), bottom = min(row + radius, args.rows - 1);
    __builtin_memcpy(column_sums, args.input + ptrdiff_t{top} * length, length * sizeof(float));
    for (int r = top + 1; r <= bottom; ++r) {
      add_to(column_sums, args.input + ptrdiff_t{r} * length, length);
    }
    float* __restrict out = args.out + ptrdiff_t{row} * length;
    __builtin_memcpy(out, column_sums - margin, length * sizeof(float));
    for (int k = 1 - radius; k <= radius; ++k) add_to(out, column_sums + k * args.channels, length);
    const float share = 1.0f / (bottom - top + 1);
    for (int i = 0; i < length; ++i) out[i] *= shares[i] * share;
  }
}

}  // namespace csi::CSI_ISA
