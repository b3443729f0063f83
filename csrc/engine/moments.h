// Each column's mean and standard deviation over the rows of a matrix.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

namespace csi {

inline void column_moments(const float* matrix, int rows, ptrdiff_t pitch, int columns,
                           float* __restrict means, float* __restrict deviations) {
  std::fill_n(means, columns, 0.0f);
  std::fill_n(deviations, columns, 0.0f);
  // Sums are taken from the first row, which keeps the squares small.
  for (const float *row = matrix, *end = row + rows * pitch; row < end; row += pitch) {
    for (int c = 0; c < columns; ++c) {
      const float offset = row[c] - matrix[c];
      means[c] += offset, deviations[c] += offset * offset;
    }
  }
  for (int c = 0; c < columns; ++c) {
    const float mean = means[c] / rows;
    means[c] = matrix[c] + mean;
    deviations[c] = std::sqrt(std::max(deviations[c] / rows - mean * mean, 0.0f));
  }
}

}  // namespace csi
