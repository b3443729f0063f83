// int16 to int8 with a scale that follows the signal, a few rows at a time.
//
// CSI is mostly quiet, with a few packets twenty deviations out, and the class lies in both. No
// fixed 8-bit range holds the two: on real captures it costs several times the logit error.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/api.h"

namespace csi {

// The finest that int8 gets, for features in int16 of `unit` and for GELU, which stays above -0.18.
inline Quantization finest_for_features(float unit) { return {4 * unit, 64}; }
constexpr Quantization kFinestForGelu{0.018f, 10};

struct Int16Strip {
  const int16_t* source;
  float unit;
  int8_t* target;
};

// A Strips is called with 0 to count - 1 and gives strips of one length, which share the int8
// scale.
template <class Strips>
float needed_scale(const Kernels& kernels, int zero_point, const Strips& strips, int count,
                   int length) {
  const bool two_sided = zero_point != kFinestForGelu.zero_point;
  float largest = 0;
  for (int i = 0; i < count; ++i) {
    // Never finer than the int16 itself, so that multipliers stay below one.
    const int magnitude = std::max(kernels.largest_value(strips(i).source, length, two_sided), 128);
    largest = std::max(largest, magnitude * strips(i).unit);
  }
  return largest / (kTopActivation - zero_point);
}

template <class Strips>
void requantize(const Kernels& kernels, Quantization to, const Strips& strips, int count,
                int length) {
  for (int i = 0; i < count; ++i) {
    const Int16Strip strip = strips(i);
    // Rounded down, so that the largest value cannot pass the top.
    const float multiplier = strip.unit / to.scale * (1 << 15);
    kernels.requantize(strip.source, length, int16_t(multiplier), to.zero_point, strip.target);
  }
}

// Returns the scale that it chose.
template <class Strips>
float quantize_freely(const Kernels& kernels, Quantization finest, const Strips& strips, int count,
                      int length) {
  const float needed = needed_scale(kernels, finest.zero_point, strips, count, length);
  const Quantization chosen{std::max(finest.scale, needed), finest.zero_point};
  requantize(kernels, chosen, strips, count, length);
  return chosen.scale;
}

// Scales a quarter of an octave apart, so that a layer can prepare its integers for each at load.
class ScaleLadder {
 public:
  static constexpr int kRungs = 48;

  explicit ScaleLadder(Quantization finest) : zero_point_(finest.zero_point) {
    constexpr float kQuarters[] = {1.0f, 1.19f, 1.41f, 1.68f};
    for (int i = 0; i < kRungs; ++i)
      scales_[i] = std::ldexp(finest.scale * kQuarters[i % 4], i / 4);
  }

  Quantization rung(int index) const { return {scales_[index], zero_point_}; }

  // Returns the rung that it chose.
  template <class Strips>
  int quantize(const Kernels& kernels, const Strips& strips, int count, int length) const {
    const float needed = needed_scale(kernels, zero_point_, strips, count, length);
    const int index =
        std::lower_bound(scales_.begin(), scales_.end() - 1, needed) - scales_.begin();
    // Past the top rung, the band is squeezed into it.
    requantize(kernels, {std::max(scales_[index], needed), zero_point_}, strips, count, length);
    return index;
  }

 private:
  int zero_point_;
  std::array<float, kRungs> scales_;
};

}  // namespace csi
