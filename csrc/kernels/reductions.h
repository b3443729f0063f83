// Pooling, depthwise convolution and layer norm for the general stages.
#pragma once

#include "kernels/blocks.h"
#include "kernels/vectors.h"

namespace csi::CSI_ISA {

constexpr int kWindowRows = kFloatTileRows;  // pixels that share each tap's offset and weights
enum class Reduction { kMaximum, kSum, kWeighted };

// The addresses of a tile of pixels, filled up by repeating the last of the block.
template <class T>
CSI_INLINE void find_pixels(const Operand& input, const Block& block, int pixel,
                            const T* (&sources)[kWindowRows]) {
  const T* data = static_cast<const T*>(input.data) + ptrdiff_t{block.channel} * input.step;
  CSI_EACH(row, kWindowRows) {
    sources[row] = data + input.offsets[block.first + min(pixel + row, block.pixels - 1)];
  }
}

template <Reduction Kind>
__attribute__((noinline)) void reduce_floats(const WindowArgs& given, const Block block,
                                             float* values) {
  const WindowArgs args = given;
  const int pitch = block.pitch();
  for (int pixel = 0; pixel < block.pixels; pixel += kWindowRows, values += kWindowRows * pitch) {
    const float* sources[kWindowRows];
    find_pixels(args.input, block, pixel, sources);
    for (int c = 0; c < block.channels; c += kPanel) {
      const float* weights =
          Kind == Reduction::kWeighted ? args.weights + block.channel + c : nullptr;
      F32 sums[kWindowRows][kPanelVectors];
      CSI_EACH(v, kPanelVectors) {
        F32 start = splat<F32>(Kind == Reduction::kMaximum ? -__builtin_inff() : 0.0f);
        if (Kind == Reduction::kWeighted)
          start = load<F32>(args.bias + block.channel + c + v * kLanes);
        CSI_EACH(row, kWindowRows) sums[row][v] = start;
      }
      for (int tap = 0; tap < args.tap_count; ++tap) {
        const ptrdiff_t offset = args.taps[tap] + c;
        CSI_EACH(v, kPanelVectors) {
          CSI_EACH(row, kWindowRows) {
            const F32 x = load<F32>(sources[row] + offset + v * kLanes);
            if (Kind == Reduction::kMaximum) sums[row][v] = max(sums[row][v], x);
            if (Kind == Reduction::kSum) sums[row][v] += x;
            if (Kind == Reduction::kWeighted) {
              sums[row][v] += x * load<F32>(weights + ptrdiff_t{tap} * args.pitch + v * kLanes);
            }
          }
        }
      }
      CSI_EACH(row, kWindowRows) {
        CSI_EACH(v, kPanelVectors) {
          store(values + row * pitch + c + v * kLanes,
                Kind == Reduction::kSum ? sums[row][v] * args.factor : sums[row][v]);
        }
      }
    }
  }
}

// Where channels are not contiguous, each tap is gathered as a block.
inline void reduce_scattered(const WindowArgs& args, const Block& block, float* values) {
  Operand tap = args.input;
  const auto move_to = [&](int index) {
    tap.data = static_cast<const float*>(args.input.data) + args.taps[index];
  };
  move_to(0);
  read_block(tap, block, values);
  for (int index = 1; index < args.tap_count; ++index) {
    move_to(index);
    combine(tap, block, values, [&](F32 a, F32 b) { return args.maximum ? max(a, b) : a + b; });
  }
  if (!args.maximum) apply_to_each(values, block.size(), [&](F32 x) { return x * args.factor; });
}

inline void reduce_bytes(const WindowArgs& given, const Block block, float* values) {
  const WindowArgs args = given;
  const int pitch = block.pitch();
  alignas(kBytes) int8_t highest[kBlockValues];
  for (int pixel = 0; pixel < block.pixels; pixel += kWindowRows) {
    const int8_t* sources[kWindowRows];
    find_pixels(args.input, block, pixel, sources);
    for (int c = 0; c < block.channels; c += kPanel) {
      PanelBytes x[kWindowRows] = {};
      for (int tap = 0; tap < args.tap_count; ++tap) {
        const ptrdiff_t offset = args.taps[tap] + c;
        CSI_EACH(row, kWindowRows) x[row] = max(x[row], load<PanelBytes>(sources[row] + offset));
      }
      CSI_EACH(row, kWindowRows) store(highest + (pixel + row) * pitch + c, x[row]);
    }
  }
  const float scale = args.input.grid.scale, shift = -args.input.grid.zero_point * scale;
  for (int i = 0, size = block.size(); i < size; i += kLanes) {
    store(values + i,
          to_float(load_widened(static_cast<const int8_t*>(highest + i))) * scale + shift);
  }
}

inline void reduce_windows(const WindowArgs& args, const Output& output, int first, int stop) {
  alignas(kBytes) float values[kBlockValues];
  each_block_of(first, stop, output.channels, kWindowRows, [&](const Block& block) {
    if (args.input.element == Element::kInt8) {
      reduce_bytes(args, block, values);
    } else if (args.input.step != 1) {
      reduce_scattered(args, block, values);
    } else if (args.weights) {
      reduce_floats<Reduction::kWeighted>(args, block, values);
    } else if (args.maximum) {
      reduce_floats<Reduction::kMaximum>(args, block, values);
    } else {
      reduce_floats<Reduction::kSum>(args, block, values);
    }
    finish_block(output, block, values);
  });
}

CSI_INLINE float sum_squared_distances(const float* input, int count, float mean) {
  F32 sums[2] = {};
  int i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    CSI_EACH(v, 2) {
      const F32 distance = load<F32>(input + i + v * kLanes) - mean;
      sums[v] += distance * distance;
    }
  }
  for (; i + kLanes <= count; i += kLanes) {
    const F32 distance = load<F32>(input + i) - mean;
    sums[0] += distance * distance;
  }
  float sum = sum_lanes(sums[0] + sums[1]);
  for (; i < count; ++i) sum += (input[i] - mean) * (input[i] - mean);
  return sum;
}

inline void normalize_rows(const RowNormArgs& given, const Output& output, int first, int stop) {
  const RowNormArgs args = given;
  const int channels = output.channels;
  const float per_channel = 1.0f / channels;
  alignas(kBytes) float values[kBlockValues];
  float means[kBlockValues / kPanel], scales[kBlockValues / kPanel];
  each_block_of(first, stop, channels, 1, [&](const Block& block) {
    const auto row = [&](int pixel) {
      return static_cast<const float*>(args.input.data) + args.input.offsets[block.first + pixel];
    };
    // A pass for each step, so that the rows' long chains of sums overlap.
    const int unmeasured = block.channel ? 0 : block.pixels;
    for (int i = 0; i < unmeasured; ++i) means[i] = sum_floats(row(i), channels) * per_channel;
    for (int i = 0; i < unmeasured; ++i)
      scales[i] = sum_squared_distances(row(i), channels, means[i]);
    for (int i = 0; i < unmeasured; ++i) {
      scales[i] = 1 / __builtin_sqrtf(scales[i] * per_channel + args.epsilon);
    }
    float* out = values;
    for (int pixel = 0; pixel < block.pixels; ++pixel) {
      const float *input = row(pixel), mean = means[pixel], scale = scales[pixel];
      for (int c = block.channel, end = c + block.pitch(); c < end; c += kLanes, out += kLanes) {
        const F32 standardized = (load<F32>(input + c) - mean) * scale;
        store(out, standardized * load<F32>(args.weight + c) + load<F32>(args.bias + c));
      }
    }
    finish_block(output, block, values);
  });
}

}  // namespace csi::CSI_ISA
