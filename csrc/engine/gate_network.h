// From each time row's mean to its weight (MSPoolNet equation 8).
#pragma once

#include <cmath>

#include "kernels/api.h"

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
};

}  // namespace csi
