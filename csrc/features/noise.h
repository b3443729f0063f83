// How noisy a receiver is, from a few hundred of a window's samples.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/api.h"

namespace csi {

template <class Part, int Parts>
double sample_power(const char* row, int column) {
  Part parts[Parts];
  std::memcpy(parts, row + column * sizeof parts, sizeof parts);
  double power = 0;
  for (const double part : parts) power += part * part;
  return power;
}

// Gain and motion change neighbouring subcarriers alike, and noise does not. This is the
// relative difference between two neighbours' changes from one packet to the next, as a quantile
// over the window. The median is 0 for a frozen signal, about 0.07 at a signal-to-noise ratio of 24
// dB, and 0.63 for pure noise.
inline float noise_level(const Packets& packets, const int32_t* columns, int kept,
                         double quantile) {
  constexpr int kMoments = 15, kNeighbours = 24, kLongestHold = 12;
  const auto power = packets.type == SampleType::kInt16Pairs   ? sample_power<int16_t, 2>
                     : packets.type == SampleType::kComplex64  ? sample_power<float, 2>
                     : packets.type == SampleType::kComplex128 ? sample_power<double, 2>
                     : packets.type == SampleType::kFloat32    ? sample_power<float, 1>
                                                               : sample_power<double, 1>;
  const int neighbours = std::min(kNeighbours, kept - 1);
  const auto difference = [&](int earlier, int later) {
    const char *a = packets.data + earlier * packets.row_bytes,
               *b = packets.data + later * packets.row_bytes;
    double sum = 0;
    for (int i = 0; i < neighbours; ++i) {
      const int32_t* pair = columns + int64_t{i} * (kept - 1) / neighbours;
      const double x = power(a, pair[0]) * power(b, pair[1]);
      const double y = power(a, pair[1]) * power(b, pair[0]);
      if (x + y > 0 && std::isfinite(x + y)) sum += std::abs(x - y) / (x + y);
    }
    return sum;
  };
  double levels[kMoments];
  int count = 0;
  for (int moment = 0; moment < kMoments; ++moment) {
    // Resampling repeats packets, so the next one that differs is taken.
    const int first = int64_t{moment} * packets.rows / kMoments;
    for (int next = first + 1; next < std::min(first + 1 + kLongestHold, packets.rows); ++next) {
      if (const double sum = difference(first, next); sum > 0) {
        levels[count++] = sum / neighbours;
        break;
      }
    }
  }
  if (!count) return 0;
  double* const chosen = levels + int(quantile * count);
  std::nth_element(levels, chosen, levels + count);
  return *chosen;
}

}  // namespace csi
