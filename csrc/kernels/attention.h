// What attention needs beside the matrix product: activations as weights, and the softmax.
#pragma once

#include "kernels/blocks.h"

namespace csi::CSI_ISA {

// Both write one panel of float weights, [input][kPanel].
inline void copy_panel(const PackArgs& args, int first, float* out) {
  const float* data = static_cast<const float*>(args.source.data) + first;
  const float factor = args.factor;
  for (int pixel = 0; pixel < args.pixels; ++pixel, out += kPanel) {
    const float* source = data + args.source.offsets[pixel];
    CSI_EACH(v, kPanelVectors) store(out + v * kLanes, load<F32>(source + v * kLanes) * factor);
  }
}

inline void transpose_panel(const PackArgs& args, int first, float* out) {
  const float* data = static_cast<const float*>(args.source.data);
  const float factor = args.factor;
  for (int part = 0; part < kPanel; part += kLanes) {
    const float* sources[kLanes];
    CSI_EACH(i, kLanes)
      sources[i] = data + args.source.offsets[min(first + part + i, args.pixels - 1)];
    for (int c = 0; c < args.channels; c += kLanes) {
      F32 tile[kLanes];
      CSI_EACH(i, kLanes) tile[i] = load<F32>(sources[i] + c) * factor;
      transpose_tile(tile);
      CSI_EACH(i, kLanes) store(out + (c + i) * kPanel + part, tile[i]);
    }
  }
}

// Each channel gets the scale at which its largest weight is kLargestUnboundedWeight.
inline void quantize_panel(const float* panel, int inputs, int zero_point, int8_t* out,
                           float* scales, int32_t* first_sums) {
  F32 steps[kPanelVectors];
  I32 sums[kPanelVectors] = {};
  CSI_EACH(v, kPanelVectors) {
    F32 largest[4] = {splat<F32>(1e-20f)};
    for (int k = 0; k < inputs; k += 4) {
      CSI_EACH(i, 4)
        largest[i] = max(largest[i], abs(load<F32>(panel + (k + i) * kPanel + v * kLanes)));
    }
    const F32 top = max(max(largest[0], largest[1]), max(largest[2], largest[3]));
    steps[v] = float(kLargestUnboundedWeight) / top;
    store(scales + v * kLanes, top * (1.0f / kLargestUnboundedWeight));
  }
  for (int k = 0; k < inputs; k += kWeightStep, out += kWeightStep * kPanel) {
    U32 joined[kPanelVectors] = {};  // a channel's weights in the bytes of its lane
    CSI_EACH(i, kWeightStep) {
      CSI_EACH(v, kPanelVectors) {
        // The low byte of the rounded float is the weight.
        const U32 bits =
            (U32)(load<F32>(panel + (k + i) * kPanel + v * kLanes) * steps[v] + kRounder);
        sums[v] += (I32)(bits << 24) >> 24;
        joined[v] |= bits << 24 >> (8 * (kWeightStep - 1 - i));
      }
    }
    if constexpr (kWeightStep == 4) {
      CSI_EACH(v, kPanelVectors) store(out + v * kBytes, joined[v]);
    } else {
      CSI_EACH(v, kPanelVectors / 2) {
        store(out + v * kBytes, pack((I32)joined[2 * v] >> 16, (I32)joined[2 * v + 1] >> 16));
      }
    }
  }
  CSI_EACH(v, kPanelVectors) store(first_sums + v * kLanes, sums[v] * -zero_point);
}

inline void pack_activations(const PackArgs& args) {
  const int inputs = args.pixels_are_inputs ? args.pixels : args.channels;
  const int outputs = args.pixels_are_inputs ? args.channels : args.pixels;
  const ptrdiff_t padded = round_up(inputs, kGroup);
  for (int first = 0; first < outputs; first += kPanel) {
    float* panel = args.is_int8 ? args.scratch : static_cast<float*>(args.weights) + first * padded;
    args.pixels_are_inputs ? copy_panel(args, first, panel) : transpose_panel(args, first, panel);
    for (ptrdiff_t i = inputs * kPanel; i < padded * kPanel; i += kLanes) store(panel + i, F32{});
    if (!args.is_int8) continue;
    quantize_panel(panel, padded, args.zero_point,
                   static_cast<int8_t*>(args.weights) + first * padded, args.scales + first,
                   args.first_sums + first);
  }
}

CSI_INLINE float highest_of(const float* scores, int count) {
  F32 highest[kPanelVectors];
  CSI_EACH(v, kPanelVectors) highest[v] = load<F32>(scores + v * kLanes);
  for (int c = kPanel; c < count; c += kPanel) {
    CSI_EACH(v, kPanelVectors) highest[v] = max(highest[v], load<F32>(scores + c + v * kLanes));
  }
  CSI_EACH(v, kPanelVectors) highest[0] = max(highest[0], highest[v]);
  CSI_EACH(round, __builtin_ctz(kLanes)) {
    const Complex halves = split_pairs(highest[0], highest[0]);
    highest[0] = max(halves.real, halves.imaginary);
  }
  return highest[0][0];
}

// 127 times the exponential of x <= 0, to a fortieth of a step.
CSI_INLINE I32 exponential_in_steps(F32 x) {
  const F32 octaves = max(x * 1.44269504f, splat<F32>(-12.0f)), whole = octaves + kRounder;
  const F32 rest = octaves - (whole - kRounder);
  const F32 curve = ((7.00677f * rest + 30.8116f) * rest + 88.0441f) * rest + 126.991f;
  return (I32)((F32)((U32)curve + ((U32)whole << 23)) + kRounder) & kTopActivation;
}

inline void softmax_rows(const SoftmaxArgs& given) {
  const SoftmaxArgs args = given;
  for (int row = 0; row < args.rows; ++row) {
    args.gains[row] = highest_of(args.scores + row * args.pitch, args.pitch);
  }
  for (int row = 0; row < args.rows; ++row) {
    const int start = row * args.pitch, stop = start + args.pitch;
    const float highest = args.gains[row];
    F32 sum{};
    I32 steps_sum{};
    for (int at = start; at < stop && args.bytes; at += kPanel) {
      I32 steps[kPanelVectors];
      CSI_EACH(v, kPanelVectors) {
        steps[v] = exponential_in_steps(load<F32>(args.scores + at + v * kLanes) - highest);
        steps_sum += steps[v];
      }
      store(args.bytes + at, narrow_panel(steps));
    }
    for (int at = start; at < stop && !args.bytes; at += kPanel) {
      F32 x[kPanelVectors];
      CSI_EACH(v, kPanelVectors) {  // the limit keeps later products from being denormal
        x[v] = max(load<F32>(args.scores + at + v * kLanes) - highest, splat<F32>(-50.0f));
      }
      exponential(x);
      CSI_EACH(v, kPanelVectors) store(args.scores + at + v * kLanes, x[v]), sum += x[v];
    }
    args.gains[row] = 1 / sum_lanes(sum + to_float(steps_sum));
  }
}

}  // namespace csi::CSI_ISA
