// Denoising by a two-dimensional wavelet transform (ViT-DWT equations 1-8).
#pragma once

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

  // Both are contiguous (rows, columns).
  void run(const float* input, float* out);

 private:
  enum Band { kSmooth, kRowDetail, kColumnDetail, kDiagonal };
  struct Level {
    int rows, columns;
    std::vector<float> bands;
    float* row(int band, int index) { return &bands[(size_t(band) * rows + index) * columns]; }
  };

  void analyze(const float* input, int rows, int columns, Level& level);
  void analyze_row(const float* row, int columns, int length, float* low, float* high);
  void synthesize(Level& level, int rows, int columns, float* out);
  void synthesize_row(const float* low, const float* high, int columns, float* out);
  float threshold();
  void shrink(Level& level, float threshold) const;
  void filter(const std::vector<float> (&taps)[2], int length, float* first, float* second) const;

  const Kernels& kernels_;
  const ThresholdRule rule_;
  const int rows_, columns_, taps_;
  std::vector<float> analysis_[2];   // low and high pass
  std::vector<float> synthesis_[2];  // even and odd outputs, from low and then high sources
  std::vector<Level> levels_;
  std::vector<const float*> sources_;
  int line_pitch_;
  std::vector<float> lines_, magnitudes_;
};

}  // namespace csi
