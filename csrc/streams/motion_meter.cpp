#include "streams/motion_meter.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace csi::streams {
namespace {

constexpr size_t kBandWidth = 8, kLeastBands = 6;
constexpr int64_t kLongestLags = 4;  // a change over a longer gap says nothing about the present

}  // namespace

MotionMeter::MotionMeter(std::vector<size_t> columns, size_t lag, size_t smoothing)
    : columns_(std::move(columns)),
      band_width_(std::clamp<size_t>(columns_.size() / kLeastBands, 1, kBandWidth)),
      smoothing_(smoothing),
      lag_(lag) {
  for (const size_t column : columns_) least_width_ = std::max(least_width_, column + 1);
}

float MotionMeter::push(const std::vector<const uint8_t*>& rows, RowFormat format) {
  if (format.width < least_width_) throw std::invalid_argument("the rows are too narrow");
  packets_.resize(rows.size());
  float sum = 0, count = 0;
  for (size_t receiver = 0; receiver < rows.size(); ++receiver) {
    if (const auto found = correlation(packets_[receiver], rows[receiver], format)) {
      sum += *found;
      ++count;
    }
  }
  ++step_;
  if (count) recent_.push_back(sum / count);
  if (recent_.size() > smoothing_) recent_.pop_front();
  if (2 * recent_.size() <= smoothing_) return NAN;
  sorted_.assign(recent_.begin(), recent_.end());
  const auto middle = sorted_.begin() + (sorted_.size() - 1) / 2;
  std::nth_element(sorted_.begin(), middle, sorted_.end());
  return *middle;
}

std::optional<float> MotionMeter::correlation(std::deque<Packet>& packets, const uint8_t* row,
                                              RowFormat format) {
  const size_t width = columns_.size();
  spare_.resize(width);
  double total = 0;
  for (size_t n = 0; n < width; ++n) {
    const auto [real, imaginary] = sample_at(row, format.type, columns_[n]);
    total += spare_[n] = float(std::sqrt(double(real) * real + double(imaginary) * imaginary));
  }
  const float mean = std::max(float(total / width), 1e-30f);
  for (float& amplitude : spare_) amplitude /= mean;
  // A packet that is held over a gap would correlate with itself.
  if (!packets.empty() && packets.back().amplitudes == spare_) return std::nullopt;
  packets.push_back({step_, std::move(spare_)});
  spare_ = {};

  // The second packet becomes the newest that is a lag old, and not one of the last two.
  while (packets.size() > 4 && packets[2].step <= step_ - lag_) {
    spare_ = std::move(packets.front().amplitudes);
    packets.pop_front();
  }
  if (packets.size() < 4 || packets[1].step > step_ - lag_ ||
      packets[1].step < step_ - kLongestLags * lag_) {
    return std::nullopt;
  }
  const float *now = packets.back().amplitudes.data(), *then = packets[1].amplitudes.data();
  const float* just_now = packets[packets.size() - 2].amplitudes.data();
  const float* just_then = packets[0].amplitudes.data();
  float product = 0, later_power = 0, earlier_power = 0;
  for (size_t first = 0; first < width; first += band_width_) {
    float later_band = 0, earlier_band = 0;
    for (size_t n = first; n < std::min(first + band_width_, width); ++n) {
      const float later = now[n] - then[n], earlier = just_now[n] - just_then[n];
      later_band += later;
      earlier_band += earlier;
      later_power += later * later;
      earlier_power += earlier * earlier;
    }
    product += later_band * earlier_band;
  }
  const float found = product / (std::sqrt(later_power) * std::sqrt(earlier_power) * band_width_);
  return std::isfinite(found) ? std::optional(found) : std::nullopt;
}

}  // namespace csi::streams
