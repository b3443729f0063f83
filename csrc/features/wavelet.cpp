#include "features/wavelet.h"

#include <algorithm>
#include <cmath>

#include "engine/require.h"

namespace csi {
namespace {

constexpr double kMedianOfAbsoluteNormal = 0.6745;

int mirror(int index, int size) {
  while (index < 0 || index >= size) index = index < 0 ? -1 - index : 2 * size - 1 - index;
  return index;
}

// Of non-negative values, which it reorders. A histogram of the leading bits first leaves the few
// that can be the median, since selection among all of them mispredicts most of its branches.
float median(std::vector<float>& values) {
  const auto bucket = [](float value) {
    uint32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits >> 20 & 0x7ff;
  };
  size_t counts[0x800] = {};
  for (const float value : values) ++counts[bucket(value)];
  const size_t lower = (values.size() - 1) / 2, upper = values.size() / 2;
  uint32_t first = 0;
  size_t below = 0;
  while (below + counts[first] <= lower) below += counts[first++];
  uint32_t last = first;
  for (size_t seen = below + counts[first]; seen <= upper;) seen += counts[++last];
  auto stop = values.begin();
  for (const float value : values) {
    *stop = value;
    stop += bucket(value) - first <= last - first;
  }
  const auto middle = values.begin() + (lower - below);
  std::nth_element(values.begin(), middle, stop);
  return lower == upper ? *middle : (*middle + *std::min_element(middle + 1, stop)) / 2;
}

}  // namespace

WaveletDenoiser::WaveletDenoiser(const Kernels& kernels, std::vector<float> low_pass, int levels,
                                 ThresholdRule rule, int rows, int columns)
    : kernels_(kernels),
      rule_(rule),
      rows_(rows),
      columns_(columns),
      taps_(low_pass.size()),
      sources_(taps_),
      line_pitch_(columns + 3 * taps_),
      lines_(4 * size_t(line_pitch_)) {
  require(taps_ >= 2 && taps_ % 2 == 0, "a wavelet has an even number of taps");
  require(levels >= 1 && levels <= 32, "the level must be from 1 to 32");
  std::vector<float> high_pass(low_pass.rbegin(), low_pass.rend());
  for (int tap = 0; tap < taps_; tap += 2) high_pass[tap] = -high_pass[tap];
  analysis_[0] = low_pass, analysis_[1] = high_pass;
  for (const std::vector<float>& pass : analysis_) {
    for (int tap = 0; tap < taps_; ++tap) synthesis_[1 - tap % 2].push_back(pass[tap]);
  }
  for (int level = 0; level < levels; ++level) {
    rows = (rows + taps_ - 1) / 2, columns = (columns + taps_ - 1) / 2;
    levels_.push_back({rows, columns, std::vector<float>(4 * size_t(rows) * columns)});
  }
}

void WaveletDenoiser::run(const float* input, float* out) {
  analyze(input, rows_, columns_, levels_[0]);
  for (size_t i = 1; i < levels_.size(); ++i) {
    Level& finer = levels_[i - 1];
    analyze(finer.row(kSmooth, 0), finer.rows, finer.columns, levels_[i]);
  }
  if (rule_ != ThresholdRule::kNone) {
    const float limit = threshold();
    for (Level& level : levels_) shrink(level, limit);
  }
  for (size_t i = levels_.size() - 1; i > 0; --i) {
    Level& finer = levels_[i - 1];
    synthesize(levels_[i], finer.rows, finer.columns, finer.row(kSmooth, 0));
  }
  synthesize(levels_[0], rows_, columns_, out);
}

void WaveletDenoiser::filter(const std::vector<float> (&taps)[2], int length, float* first,
                             float* second) const {
  kernels_.filter_pair(
      {sources_.data(), taps_, length, {taps[0].data(), taps[1].data()}, {first, second}});
}

void WaveletDenoiser::analyze(const float* input, int rows, int columns, Level& level) {
  float *low = &lines_[2 * line_pitch_], *high = low + line_pitch_;
  for (int row = 0; row < level.rows; ++row) {
    for (int tap = 0; tap < taps_; ++tap) {
      sources_[tap] = input + size_t(mirror(2 * row + 1 - tap, rows)) * columns;
    }
    filter(analysis_, columns, low, high);
    analyze_row(low, columns, level.columns, level.row(kSmooth, row),
                level.row(kColumnDetail, row));
    analyze_row(high, columns, level.columns, level.row(kRowDetail, row),
                level.row(kDiagonal, row));
  }
}

// Splitting the row into its even and odd samples turns the strided filter into a plain one.
void WaveletDenoiser::analyze_row(const float* row, int columns, int length, float* low,
                                  float* high) {
  const int lead = taps_ / 2 - 1;
  float* __restrict even = &lines_[lead];
  float* __restrict odd = even + line_pitch_;
  const auto copy_mirrored = [&](int i) {
    even[i] = row[mirror(2 * i, columns)], odd[i] = row[mirror(2 * i + 1, columns)];
  };
  for (int i = -lead; i < 0; ++i) copy_mirrored(i);
  for (int i = 0; i < columns / 2; ++i) even[i] = row[2 * i], odd[i] = row[2 * i + 1];
  for (int i = columns / 2; i < length; ++i) copy_mirrored(i);
  for (int tap = 0; tap < taps_; ++tap) sources_[tap] = (tap % 2 ? even : odd) - tap / 2;
  filter(analysis_, length, low, high);
}

void WaveletDenoiser::synthesize(Level& level, int rows, int columns, float* out) {
  const int half = taps_ / 2;
  const auto line = [&](int parity, int band) {
    return &lines_[2 * line_pitch_] + (2 * parity + band) * (line_pitch_ / 2);
  };
  for (int row = 0; row < rows; row += 2) {
    for (int band = 0; band < 2; ++band) {
      for (int tap = 0; tap < half; ++tap) {
        sources_[tap] = level.row(band ? kColumnDetail : kSmooth, row / 2 + tap);
        sources_[half + tap] = level.row(band ? kDiagonal : kRowDetail, row / 2 + tap);
      }
      filter(synthesis_, level.columns, line(0, band), line(1, band));
    }
    for (int parity = 0; parity < 2 && row + parity < rows; ++parity) {
      synthesize_row(line(parity, 0), line(parity, 1), columns,
                     out + size_t(row + parity) * columns);
    }
  }
}

void WaveletDenoiser::synthesize_row(const float* low, const float* high, int columns,
                                     float* __restrict out) {
  const int half = taps_ / 2;
  float *even = lines_.data(), *odd = even + line_pitch_;
  for (int tap = 0; tap < half; ++tap) sources_[tap] = low + tap, sources_[half + tap] = high + tap;
  filter(synthesis_, (columns + 1) / 2, even, odd);
  for (int i = 0; i < columns / 2; ++i) out[2 * i] = even[i], out[2 * i + 1] = odd[i];
  if (columns % 2) out[columns - 1] = even[columns / 2];
}

float WaveletDenoiser::threshold() {
  Level& finest = levels_[0];
  const float* diagonal = finest.row(kDiagonal, 0);
  magnitudes_.resize(size_t(finest.rows) * finest.columns);
  for (size_t i = 0; i < magnitudes_.size(); ++i) magnitudes_[i] = std::abs(diagonal[i]);
  const double sigma = median(magnitudes_) / kMedianOfAbsoluteNormal;
  return sigma * std::sqrt(2 * std::log(double(rows_) * columns_));
}

void WaveletDenoiser::shrink(Level& level, float threshold) const {
  const float reduction = rule_ == ThresholdRule::kSoft ? threshold : 0;
  float *const first = level.row(kRowDetail, 0), *const stop =
                                                     level.bands.data() + level.bands.size();
  std::transform(first, stop, first, [=](float x) {
    const float kept = x - std::copysign(reduction, x);
    return std::abs(x) < threshold ? 0 : kept;
  });
}

}  // namespace csi
