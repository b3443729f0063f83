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
float median(float* const values, size_t count) {
  const auto bucket = [](float value) {
    uint32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits >> 20 & 0x7ff;
  };
  size_t counts[0x800] = {};
  for (size_t i = 0; i < count; ++i) ++counts[bucket(values[i])];
  const size_t lower = (count - 1) / 2, upper = count / 2;
  uint32_t first = 0;
  size_t below = 0;
  while (below + counts[first] <= lower) below += counts[first++];
  uint32_t last = first;
  for (size_t seen = below + counts[first]; seen <= upper;) seen += counts[++last];
  float* stop = values;
  for (size_t i = 0; i < count; ++i) {
    const float value = *stop = values[i];
    stop += bucket(value) - first <= last - first;
  }
  float* const middle = values + (lower - below);
  std::nth_element(values, middle, stop);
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
      line_pitch_(columns + 3 * taps_),
      room_floats_(4.0 * line_pitch_) {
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
    levels_.push_back({rows, columns, size_t(room_floats_)});
    room_floats_ += 4.0 * rows * columns;
    require(room_floats_ < double(SIZE_MAX / 8), "the matrix is too large");
  }
  magnitudes_start_ = room_floats_;
  room_floats_ += double(levels_[0].rows) * levels_[0].columns;
}

// One matrix's way through the transform, in the caller's room.
class WaveletDenoiser::Pass {
 public:
  Pass(const WaveletDenoiser& plan, char* room)
      : plan_(plan),
        taps_(plan.taps_),
        line_pitch_(plan.line_pitch_),
        sources_(reinterpret_cast<const float**>(room)),
        lines_(reinterpret_cast<float*>(sources_ + taps_)) {}

  void run(const float* input, float* out, float floor);

 private:
  enum Band { kSmooth, kRowDetail, kColumnDetail, kDiagonal };

  float* row_of(const Level& level, int band, int row) const {
    return lines_ + level.start + (size_t(band) * level.rows + row) * level.columns;
  }

  void analyze(const float* input, int rows, int columns, const Level& level);
  void analyze_row(const float* row, int columns, int length, float* low, float* high);
  void synthesize(const Level& level, int rows, int columns, float* out, float floor);
  void synthesize_row(const float* low, const float* high, int columns, float* out, float floor);
  float threshold();
  void shrink(const Level& level, float threshold) const;
  void filter(const std::vector<float> (&taps)[2], int length, float* first, float* second) const;

  const WaveletDenoiser& plan_;
  const int taps_, line_pitch_;
  const float** const sources_;
  float* const lines_;  // four, and then the levels
};

void WaveletDenoiser::run(const float* input, float* out, char* room, float floor) const {
  Pass(*this, room).run(input, out, floor);
}

void WaveletDenoiser::Pass::run(const float* input, float* out, float floor) {
  const std::vector<Level>& levels = plan_.levels_;
  analyze(input, plan_.rows_, plan_.columns_, levels[0]);
  for (size_t i = 1; i < levels.size(); ++i) {
    const Level& finer = levels[i - 1];
    analyze(row_of(finer, kSmooth, 0), finer.rows, finer.columns, levels[i]);
  }
  if (plan_.rule_ != ThresholdRule::kNone) {
    const float limit = threshold();
    for (const Level& level : levels) shrink(level, limit);
  }
  for (size_t i = levels.size() - 1; i > 0; --i) {
    const Level& finer = levels[i - 1];
    synthesize(levels[i], finer.rows, finer.columns, row_of(finer, kSmooth, 0), -INFINITY);
  }
  synthesize(levels[0], plan_.rows_, plan_.columns_, out, floor);
}

void WaveletDenoiser::Pass::filter(const std::vector<float> (&taps)[2], int length, float* first,
                                   float* second) const {
  plan_.kernels_.filter_pair(
      {sources_, taps_, length, {taps[0].data(), taps[1].data()}, {first, second}});
}

void WaveletDenoiser::Pass::analyze(const float* input, int rows, int columns, const Level& level) {
  float *low = &lines_[2 * line_pitch_], *high = low + line_pitch_;
  for (int row = 0; row < level.rows; ++row) {
    for (int tap = 0; tap < taps_; ++tap) {
      sources_[tap] = input + size_t(mirror(2 * row + 1 - tap, rows)) * columns;
    }
    filter(plan_.analysis_, columns, low, high);
    analyze_row(low, columns, level.columns, row_of(level, kSmooth, row),
                row_of(level, kColumnDetail, row));
    analyze_row(high, columns, level.columns, row_of(level, kRowDetail, row),
                row_of(level, kDiagonal, row));
  }
}

// Splitting the row into its even and odd samples turns the strided filter into a plain one.
void WaveletDenoiser::Pass::analyze_row(const float* row, int columns, int length, float* low,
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
  filter(plan_.analysis_, length, low, high);
}

void WaveletDenoiser::Pass::synthesize(const Level& level, int rows, int columns, float* out,
                                       float floor) {
  const int half = taps_ / 2;
  const auto line = [&](int parity, int band) {
    return &lines_[2 * line_pitch_] + (2 * parity + band) * (line_pitch_ / 2);
  };
  for (int row = 0; row < rows; row += 2) {
    for (int band = 0; band < 2; ++band) {
      for (int tap = 0; tap < half; ++tap) {
        sources_[tap] = row_of(level, band ? kColumnDetail : kSmooth, row / 2 + tap);
        sources_[half + tap] = row_of(level, band ? kDiagonal : kRowDetail, row / 2 + tap);
      }
      filter(plan_.synthesis_, level.columns, line(0, band), line(1, band));
    }
    for (int parity = 0; parity < 2 && row + parity < rows; ++parity) {
      synthesize_row(line(parity, 0), line(parity, 1), columns,
                     out + size_t(row + parity) * columns, floor);
    }
  }
}

void WaveletDenoiser::Pass::synthesize_row(const float* low, const float* high, int columns,
                                           float* __restrict out, float floor) {
  const int half = taps_ / 2;
  float *even = lines_, *odd = even + line_pitch_;
  for (int tap = 0; tap < half; ++tap) sources_[tap] = low + tap, sources_[half + tap] = high + tap;
  filter(plan_.synthesis_, (columns + 1) / 2, even, odd);
  for (int i = 0; i < columns / 2; ++i) {
    out[2 * i] = std::max(even[i], floor), out[2 * i + 1] = std::max(odd[i], floor);
  }
  if (columns % 2) out[columns - 1] = std::max(even[columns / 2], floor);
}

float WaveletDenoiser::Pass::threshold() {
  const Level& finest = plan_.levels_[0];
  const float* diagonal = row_of(finest, kDiagonal, 0);
  const size_t count = size_t(finest.rows) * finest.columns;
  float* magnitudes = lines_ + plan_.magnitudes_start_;
  for (size_t i = 0; i < count; ++i) magnitudes[i] = std::abs(diagonal[i]);
  const double sigma = median(magnitudes, count) / kMedianOfAbsoluteNormal;
  return sigma * std::sqrt(2 * std::log(double(plan_.rows_) * plan_.columns_));
}

void WaveletDenoiser::Pass::shrink(const Level& level, float threshold) const {
  const float reduction = plan_.rule_ == ThresholdRule::kSoft ? threshold : 0;
  float *const first = row_of(level, kRowDetail, 0), *const stop =
                                                         row_of(level, kDiagonal, level.rows);
  std::transform(first, stop, first, [=](float x) {
    const float kept = x - std::copysign(reduction, x);
    return std::abs(x) < threshold ? 0 : kept;
  });
}

}  // namespace csi
