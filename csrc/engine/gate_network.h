// From each time row's mean to its weight (MSPoolNet equation 8).
#pragma once

#include <algorithm>
#include <cmath>

#include "engine/memory.h"

namespace csi {

struct GateNetwork {
  int rows, bottleneck;
  const float *reduce_weight, *reduce_bias;  // (bottleneck, rows)
  const float *expand_weight, *expand_bias;  // (rows, bottleneck)

  void run(const Kernels& kernels, const float* means, float* hidden, float* gate) const {
    kernels.matrix_vector(reduce_weight, reduce_bias, bottleneck, rows, means, hidden);
    for (int i = 0; i < bottleneck; ++i) {
      hidden[i] *= 0.5f * std::erfc(hidden[i] * -float(M_SQRT1_2));
    }
    kernels.matrix_vector(expand_weight, expand_bias, rows, bottleneck, hidden, gate);
    for (int row = 0; row < rows; ++row) gate[row] = 1 / (1 + std::exp(-gate[row]));
  }

  // Equations 7-9 on (planes, rows, columns). A band of rows is one flat strip in each plane, so
  // short rows cost no more than long ones. The second pass starts where the first left the caches.
  void gate_planes(const Kernels& kernels, const float* input, int planes, int columns,
                   bool streamed, float* out) const {
    constexpr int kBandValues = 4096;
    const int band_rows = std::clamp(kBandValues / columns, 1, rows), pitch = rows * columns;
    Aligned<float> band(band_rows * columns), means(rows), hidden(bottleneck), gate(rows);
    for (int first = 0; first < rows; first += band_rows) {
      const int count = std::min(band_rows, rows - first);
      kernels.sum_planes(input + first * columns, planes, pitch, count * columns, band.data());
      for (int row = 0; row < count; ++row) {
        means[first + row] = kernels.sum_floats(&band[row * columns], columns) / (planes * columns);
      }
    }
    run(kernels, means.data(), hidden.data(), gate.data());
    for (int stop = rows; stop > 0; stop -= band_rows) {
      const int count = std::min(band_rows, stop), first = stop - count;
      for (int row = 0; row < count; ++row) {
        std::fill_n(&band[row * columns], columns, gate[first + row]);
      }
      for (int plane = planes - 1; plane >= 0; --plane) {
        const int at = plane * pitch + first * columns;
        kernels.multiply_floats(input + at, band.data(), count * columns, streamed, out + at);
      }
    }
  }
};

}  // namespace csi
