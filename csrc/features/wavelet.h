// Denoising by a two-dimensional wavelet transform (ViT-DWT equations 1-8).
#pragma once

#include <cmath>
#include <vector>

#include "kernels/api.h"

namespace csi {

enum class ThresholdRule { kSoft, kHard, kNone };

// Edges are mirrored as in PyWavelets' "symmetric" mode, again and again where a band is shorter
// than the filter, so any level is defined for any size. The threshold is the universal one:
// sigma * sqrt(2 ln(rows * columns)), with sigma = median |finest diagonal band| / 0.6745.
class WaveletDenoiser {
 public:
  // `low_pass` is an orthogonal wavelet's decomposition filter.
  WaveletDenoiser(const Kernels& kernels, std::vector<float> low_pass, int levels,
                  ThresholdRule rule, int rows, int columns);

  double room_bytes() const { return taps_ * sizeof(float*) + room_floats_ * sizeof(float); }

  // Both are contiguous (rows, columns), and may be the same. No result is below `floor`.
  void run(const float* input, float* out, char* room, float floor = -INFINITY) const;

 private:
  class Pass;
  struct Level {
    int rows, columns;
    size_t start;  // of its four bands, in the room's floats
  };

  const Kernels& kernels_;
  const ThresholdRule rule_;
  const int rows_, columns_, taps_, line_pitch_;
  std::vector<float> analysis_[2];   // low and high pass
  std::vector<float> synthesis_[2];  // even and odd outputs, from low and then high sources
  std::vector<Level> levels_;
  size_t magnitudes_start_;
  double room_floats_;
};

}  // namespace csi
