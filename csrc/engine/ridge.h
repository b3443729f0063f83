// What the stages that compare a window with exemplars share. closed_form/kernel_ridge.py fits
// them.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/memory.h"
#include "kernels/api.h"

namespace csi {

class Exemplars {
 public:
  // `rows` holds `count` points, one after the other.
  Exemplars(const Kernels& kernels, Aligned<float> rows, int count)
      : kernels_(kernels), count_(count), width_(rows.size() / count), doubled_(std::move(rows)) {
    for (auto row = doubled_.begin(); row < doubled_.end(); row += width_) {
      squares_.push_back(std::inner_product(row, row + width_, row, 0.0));
    }
    for (float& value : doubled_) value *= -2;
  }

  int width() const { return width_; }

  // Writes a point's likeness to each exemplar, and returns its distance to the nearest.
  float compare(const float* point, float* likeness) const {
    kernels_.matrix_vector(doubled_.data(), squares_.data(), count_, width_, point, likeness);
    float square = 0;
    kernels_.matrix_vector(point, &square, 1, width_, point, &square);
    for (int i = 0; i < count_; ++i) {
      likeness[i] = std::sqrt(std::max(likeness[i] + square, 0.0f) + kSoftening);
    }
    const float nearest = *std::min_element(likeness, likeness + count_);
    for (int i = 0; i < count_; ++i) {
      const float base = 1 / (1 + likeness[i] * 0.25f), squared = base * base;
      likeness[i] = squared * squared;
    }
    return nearest;
  }

 private:
  static constexpr float kSoftening = 1e-3f;

  const Kernels& kernels_;
  const int count_, width_;
  Aligned<float> doubled_, squares_;  // the points times -2, and their squared lengths
};

}  // namespace csi
