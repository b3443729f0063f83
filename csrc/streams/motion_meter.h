// The motion level: about 0 at rest whatever the noise, and up to 1 while something moves.
//
// It is the correlation, across subcarriers, between the change from packet t - lag to t and the
// change one packet earlier. Four different packets share no noise, so only a change that goes on
// correlates. Motion moves neighbouring subcarriers together and noise does not, so only the part
// that a band shares counts. A running median removes single steps of the channel.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "streams/rows.h"

namespace csi::streams {

class MotionMeter {
 public:
  MotionMeter(std::vector<size_t> columns, size_t lag, size_t smoothing);

  // One step: a row of each receiver. NaN until enough different packets have come.
  float push(const std::vector<const uint8_t*>& rows, RowFormat format);

 private:
  struct Packet {
    int64_t step;
    std::vector<float> amplitudes;  // their mean is 1
  };

  std::optional<float> correlation(std::deque<Packet>& packets, const uint8_t* row,
                                   RowFormat format);

  std::vector<size_t> columns_;
  size_t least_width_ = 0, band_width_, smoothing_;
  int64_t lag_, step_ = 0;
  std::vector<std::deque<Packet>> packets_;  // of each receiver, without repeats
  std::deque<float> recent_;
  std::vector<float> spare_, sorted_;
};

}  // namespace csi::streams
