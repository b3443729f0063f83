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

// `count` neighbouring outputs, each the mean of `height` x `width` inputs.
struct Boxes {
  const float* corner;
  int count, height, width;
  ptrdiff_t row_pitch, column_pitch;
  float* out;
  int copies;  // in this many columns, which all have the same box
};

template <class Unit, int Count>
CSI_INLINE bool average_boxes(const Boxes& boxes) {
  constexpr int kStep = sizeof(Unit) / sizeof(float), kBlock = Count * kStep;
  if (boxes.count < kBlock) return false;
  const float share = 1.0f / (boxes.height * boxes.width);
  for (int next = 0; next < boxes.count; next += kBlock) {
    const int at = min(next, boxes.count - kBlock);  // the last block overlaps
    Unit sums[Count] = {};
    for (int row = 0; row < boxes.height; ++row) {
      const float* input = boxes.corner + at + row * boxes.row_pitch;
      _Pragma("GCC unroll 1") for (int column = 0; column < boxes.width;
                                   ++column, input += boxes.column_pitch) {
        CSI_EACH(v, Count) sums[v] += load<Unit>(input + v * kStep);
      }
    }
    float* out = boxes.out + at;
    _Pragma("GCC unroll 1") for (int left = boxes.copies; left; --left, out += boxes.column_pitch) {
      CSI_EACH(v, Count) store(out + v * kStep, sums[v] * share);
    }
  }
  return true;
}

// Padding is not counted, so each edge column has a box of its own, and the others share one.
// Columns that see the whole of a narrow map, as MSPoolNet's do, are summed once.
inline void average_pool(const PoolArgs& given) {
  const PoolArgs args = given;
  const int radius = args.radius;
  const ptrdiff_t channels = args.channels, length = args.columns * channels;
  for (int row = 0; row < args.rows; ++row) {
    const int top = max(row - radius, 0), bottom = min(row + radius, args.rows - 1);
    for (int column = 0, together; column < args.columns; column += together) {
      const int left = max(column - radius, 0), right = min(column + radius, args.columns - 1);
      const int width = right - left + 1;
      const int sliding = width > 2 * radius ? args.columns - 2 * radius : 1;
      const int copies = width == args.columns ? min(radius + 1, width) - column : 1;
      together = sliding * copies;
      const Boxes boxes{args.input + top * length + left * channels,
                        sliding * args.channels,
                        bottom - top + 1,
                        width,
                        length,
                        channels,
                        args.out + row * length + column * channels,
                        copies};
      average_boxes<F32, 5>(boxes) || average_boxes<F32, 2>(boxes) ||
          average_boxes<F32, 1>(boxes) || average_boxes<float, 1>(boxes);
    }
  }
}

}  // namespace csi::CSI_ISA
