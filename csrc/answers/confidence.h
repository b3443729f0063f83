// From one window's logits to probabilities. runtime/confidence.py explains the numbers.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/api.h"

namespace csi {

struct NoveltyCheck {
  int width, classes, receivers;
  const float *centre, *examples;  // one class after the other
  const float* scales;             // null where directions are compared, and examples have length 1
  const float* offsets;            // each example's squared length, times -1/2
  const int32_t* edges;            // class n's are those from edges[n] to edges[n + 1]
  const double* noise_limits;
  double distance_unit, margin_unit, limit;

  double novelty(const Kernels& kernels, const float* logits, const float* embedding) const {
    const int best = std::max_element(logits, logits + classes) - logits;
    float second = -INFINITY;
    for (int n = 0; n < classes; ++n) second = n == best ? second : std::max(second, logits[n]);

    const int count = edges[best + 1] - edges[best];
    std::vector<float> room(width + count);
    float *const offset = room.data(), *const products = offset + width, square = 0;
    for (int i = 0; i < width; ++i) offset[i] = embedding[i] - centre[i];
    for (int i = 0; scales && i < width; ++i) offset[i] *= scales[i];
    kernels.matrix_vector(offset, &square, 1, width, offset, &square);
    kernels.matrix_vector(examples + ptrdiff_t{edges[best]} * width,
                          scales ? offsets + edges[best] : products, count, width, offset,
                          products);
    const double nearest = count ? *std::max_element(products, products + count) : 0;
    const double squared =
        scales ? square - 2 * nearest : 2 - 2 * nearest / (std::sqrt(square) + 1e-20);
    const double distance = std::sqrt(std::max(squared, 0.0));
    return distance / distance_unit - std::min((double{logits[best]} - second) / margin_unit, 1.0);
  }

  // From 1 for a window like those of training, down to nearly 0.
  double trust(const Kernels& kernels, const float* logits, const float* embedding,
               const float* noise_levels) const {
    constexpr double kFade = 0.05;    // the stretch of novelty round the limit in which trust goes
    constexpr double kLeast = 0.001;  // keeps the order of the classes
    for (int n = 0; n < receivers; ++n) {
      if (noise_levels[n] > noise_limits[n]) return kLeast;
    }
    return std::clamp((limit - novelty(kernels, logits, embedding)) / kFade + 0.5, kLeast, 1.0);
  }
};

// What the window lacks in `trust` is spread evenly over the classes.
inline void softmax(const float* logits, int classes, double temperature, double trust,
                    float* out) {
  const double largest = *std::max_element(logits, logits + classes);
  double sum = 0;
  for (int n = 0; n < classes; ++n) sum += out[n] = std::exp((logits[n] - largest) / temperature);
  for (int n = 0; n < classes; ++n) out[n] = trust * out[n] / sum + (1 - trust) / classes;
}

}  // namespace csi
