#include "streams/symptoms.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "streams/rows.h"

namespace csi::streams {
namespace {

// Shares of the level that the strongest sixth of the columns reach.
constexpr float kFaintBelow = 0.12f, kJunkAbove = 4;

template <class Part, int kParts>
void add_amplitudes(const uint8_t* row, size_t width, float* sums) {
  for (size_t column = 0; column < width; ++column) {
    float power = 0;
    for (int n = 0; n < kParts; ++n) {
      Part part;
      std::memcpy(&part, row + (column * kParts + n) * sizeof part, sizeof part);
      power += float(part) * float(part);
    }
    sums[column] += std::sqrt(power);
  }
}

bool is_constant(const Plane& plane, size_t column) {
  const size_t at = column * plane.sample_bytes;
  for (size_t packet = plane.packets - 1; packet > 0; --packet) {
    if (!same_samples(plane.row(packet) + at, plane.row(0) + at, plane.sample_bytes)) return false;
  }
  return true;
}

}  // namespace

bool Plane::repeats(size_t packet) const {
  return packet && same_samples(row(packet), row(packet - 1), width * sample_bytes);
}

bool repeats_over(const Plane& plane, size_t most) {
  // So long a stretch includes one of these packets.
  for (size_t probe = most + 1; probe < plane.packets; probe += most + 1) {
    if (!plane.repeats(probe)) continue;
    size_t first = probe, stop = probe + 1;
    while (plane.repeats(first - 1)) --first;
    while (stop < plane.packets && plane.repeats(stop)) ++stop;
    if (stop - first > most) return true;
  }
  return false;
}

size_t trim_padding(std::vector<Plane>& planes) {
  const auto all_repeat = [&](size_t packet) {
    return std::all_of(planes.begin(), planes.end(),
                       [&](auto& each) { return each.repeats(packet); });
  };
  const size_t packets = planes.at(0).packets;
  size_t first = 0, last = packets - 1;
  while (first < last && all_repeat(first + 1)) ++first;
  while (first < last && all_repeat(last)) --last;
  for (Plane& plane : planes) plane.data = plane.row(first), plane.packets = last + 1 - first;
  return packets - planes[0].packets;
}

std::vector<Column> classify_columns(const Plane& plane, size_t measured) {
  using Type = Plane::Type;
  const auto add = plane.type == Type::kInt16Pairs   ? add_amplitudes<int16_t, 2>
                   : plane.type == Type::kComplex64  ? add_amplitudes<float, 2>
                   : plane.type == Type::kComplex128 ? add_amplitudes<double, 2>
                   : plane.type == Type::kFloat32    ? add_amplitudes<float, 1>
                                                     : add_amplitudes<double, 1>;
  std::vector<float> levels(plane.width);
  const size_t step = (plane.packets + measured - 1) / measured;
  for (size_t packet = 0; packet < plane.packets; packet += step) {
    add(plane.row(packet), plane.width, levels.data());
  }
  for (float& level : levels) level = std::isnan(level) ? 0 : level;  // NaN cannot be sorted

  std::vector<float> sorted = levels;
  const auto strong = sorted.end() - 1 - plane.width / 6;
  std::nth_element(sorted.begin(), strong, sorted.end());
  std::vector<Column> columns(plane.width, kLive);
  for (size_t column = 0; column < plane.width; ++column) {
    if (levels[column] <= kFaintBelow * *strong) {
      columns[column] = kFaint;
    } else if (levels[column] > kJunkAbove * *strong || is_constant(plane, column)) {
      columns[column] = kJunk;
    }
  }
  return columns;
}

}  // namespace csi::streams
