// From one window's logits to probabilities. runtime/novelty.py explains the numbers.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "kernels/api.h"

namespace csi {

struct LocalScale {
  const float* scales;
  // For each example in the embedding, and then for each in the motion: its squared length times
  // -1/2, and its radius.
  const float *offsets, *radii;
  int embedding_width;
  double motion_share;
  int familiarity_at;  // or -1
};

struct NoveltyCheck {
  int width, classes, receivers;
  const float* centre;
  // One class after the other. With a local scale, all their embeddings come before all their
  // motions. Without, each has length 1.
  const float* examples;
  const int32_t* edges;  // class n's examples are those from edges[n] to edges[n + 1]
  const double* noise_limits;
  double distance_unit, margin_unit, limit;
  std::optional<LocalScale> local;

  // `output` is what the network gives beside its logits.
  double novelty(const Kernels& kernels, const float* logits, const float* output) const {
    const int best = std::max_element(logits, logits + classes) - logits;
    float second = -INFINITY;
    for (int n = 0; n < classes; ++n) second = n == best ? second : std::max(second, logits[n]);

    std::vector<float> room(width + edges[best + 1] - edges[best]);
    float *const point = room.data(), *const products = point + width;
    for (int i = 0; i < width; ++i) point[i] = output[i] - centre[i];
    const double distance = local ? local_distance(kernels, best, output, point, products)
                                  : distance_of_directions(kernels, best, point, products);
    return distance / distance_unit - std::min((double{logits[best]} - second) / margin_unit, 1.0);
  }

  static float squared_length(const Kernels& kernels, const float* x, int size) {
    float square = 0;
    kernels.matrix_vector(x, &square, 1, size, x, &square);
    return square;
  }

  // `products` starts as zeros.
  double distance_of_directions(const Kernels& kernels, int label, const float* point,
                                float* products) const {
    const int first = edges[label], count = edges[label + 1] - first;
    kernels.matrix_vector(examples + ptrdiff_t{first} * width, products, count, width, point,
                          products);
    const double nearest = count ? *std::max_element(products, products + count) : 0;
    const double cosine = nearest / (std::sqrt(squared_length(kernels, point, width)) + 1e-20);
    return std::sqrt(std::max(2 - 2 * cosine, 0.0));
  }

  double local_distance(const Kernels& kernels, int label, const float* output, float* point,
                        float* products) const {
    // A site is new below the first familiarity, and is the examples' own above the second.
    constexpr double kNewSite = 0.4, kOwnSite = 0.7;
    constexpr double kAllowedAtNewSite = 0.3;  // a logarithm: 35% farther
    for (int i = 0; i < width; ++i) point[i] *= local->scales[i];
    const double familiarity = local->familiarity_at < 0 ? 1 : output[local->familiarity_at];
    const double at_own_site =
        std::clamp((familiarity - kNewSite) / (kOwnSite - kNewSite), 0.0, 1.0);
    const double of_motion = at_own_site * local->motion_share;
    return (1 - of_motion) * log_ratio(kernels, label, false, point, products) +
           of_motion * log_ratio(kernels, label, true, point, products) -
           (1 - at_own_site) * kAllowedAtNewSite;
  }

  // The logarithm of the least ratio between the distance to an example and its radius.
  double log_ratio(const Kernels& kernels, int label, bool in_motion, const float* point,
                   float* products) const {
    constexpr double kLeast = 1e-4, kMost = 1e4;  // of the squared ratio
    const int total = edges[classes], first = edges[label], count = edges[label + 1] - first;
    const int start = in_motion ? local->embedding_width : 0;
    const int size = in_motion ? width - start : local->embedding_width;
    const float* const rows = examples + ptrdiff_t{total} * start + ptrdiff_t{first} * size;
    const int row = (in_motion ? total : 0) + first;
    kernels.matrix_vector(rows, local->offsets + row, count, size, point + start, products);
    const double square = squared_length(kernels, point + start, size);
    double least = kMost;
    for (int n = 0; n < count; ++n) {
      const double radius = local->radii[row + n];
      least = std::min(least, (square - 2 * products[n]) / (radius * radius));
    }
    return std::log(std::max(least, kLeast)) / 2;
  }

  // From 1 for a window like those of training, down to nearly 0.
  double trust(const Kernels& kernels, const float* logits, const float* output,
               const float* noise_levels) const {
    constexpr double kFade = 0.05;    // the stretch of novelty round the limit in which trust goes
    constexpr double kLeast = 0.001;  // keeps the order of the classes
    for (int n = 0; n < receivers; ++n) {
      if (noise_levels[n] > noise_limits[n]) return kLeast;
    }
    return std::clamp((limit - novelty(kernels, logits, output)) / kFade + 0.5, kLeast, 1.0);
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
